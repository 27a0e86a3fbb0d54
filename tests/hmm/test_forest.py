import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier

from streamfilter import Model
from streamfilter.web import views
from tests.support.models import T0, Bench, micros, plan, shares

STUMPS = {
    "states": ["a", "b"],
    "transitions": [[0.5, 0.5], [0.5, 0.5]],
    "readings": {"x": {"type": "number"}, "y": {"type": "number"}},
    "sensors": {"trees": {"type": "forest", "of": ["x", "y"], "trees": ["0<1 30:0 1<5 1:4 0:5"]}},
}


def hedged(chances, prior):
    return 0.99 * np.array(chances) + 0.01 * np.array(prior)


@pytest.mark.parametrize("kind", [RandomForestClassifier, ExtraTreesClassifier])
def test_a_users_forest_votes_as_in_scikit_learn(kind):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(1000, 1, (500, 3)).round(2), columns=list("xyz"))
    labels = np.array(["low", "mid", "top"])[np.digitize(table["x"] - table["y"], [-1, 1])]
    forest = kind(10, min_samples_leaf=3, random_state=0).fit(table[:300], labels[:300])
    document = Model.from_sklearn(forest, weight=1).to_dict()
    prior = list(document["initial"].values())
    beliefs = Model(document | {"transitions": [prior] * 3}).filter(table, frame=True)
    assert list(beliefs) == list(forest.classes_)
    assert beliefs.to_numpy() == pytest.approx(hedged(forest.predict_proba(table), prior))


@pytest.mark.parametrize(
    ("reading", "chances"),
    [
        ({"x": 1, "y": 4}, [0.2, 0.8]),
        ({"x": 1}, [0.1, 0.9]),
        ({"y": 5}, [0.75, 0.25]),
        ({"x": None}, [0.5, 0.5]),
    ],
)
def test_a_missing_value_goes_both_ways(reading, chances):
    (belief,) = Bench(plan(STUMPS)).send("in/e", reading)
    assert shares(belief) == pytest.approx(hedged(chances, [0.5, 0.5]), abs=1e-6)


def test_it_says_which_reading_pulls_which_way():
    bench = Bench(plan(STUMPS))
    bench.send("in/e", {"x": 1, "y": 4})
    evidence = views.entity(bench.filter, 0, micros(T0), with_history=False)["evidence"]
    assert evidence["x"]["pull"]["b"] > 0.5 > evidence["y"]["pull"]["b"]


@pytest.mark.parametrize("tree", ["0<1 1:0", "1:0 0:1", "2<1 1:0 0:1", "1:2:3", "0:0", "x", ""])
def test_a_broken_tree_is_named(tree):
    sensor = STUMPS["sensors"]["trees"] | {"trees": ["1:1", tree]}
    with pytest.raises(ValueError, match=r"trees\.1: is not a tree"):
        Model(STUMPS | {"sensors": {"trees": sensor}})


def test_doubt_moves_the_belief_but_not_the_forecast():
    model = STUMPS | {"transitions": np.eye(2), "doubt": 0.5}
    first, second = Bench(plan(model)).send_all([("in/e", {"x": x}, False) for x in (0, None)])
    assert first["predictions"]["1"] == first["belief"]
    assert shares(second) == pytest.approx([0.7475, 0.2525])
