import itertools

import numpy as np
import pandas as pd
import pytest
from hmmlearn import hmm
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from streamfilter import Model
from tests.support.models import UMBRELLA, random_gaussian
from tests.support.processes import ROOT

DAYS = {"umbrella": [True, True, False, True, True]}


@pytest.mark.parametrize("table", [dict, pd.DataFrame])
def test_the_textbook_umbrella(table):
    model, days = Model.load(ROOT / "config/models/umbrella.yaml"), table(DAYS)
    assert model.filter(days)[:2, 0] == pytest.approx([0.818, 0.883], abs=5e-4)
    assert model.smooth(days)[:, 0] == pytest.approx(
        [0.8673, 0.8204, 0.3075, 0.8204, 0.8673], abs=5e-5
    )
    assert model.viterbi(days) == ["rain", "rain", "dry", "rain", "rain"]


@given(st.integers(0, 10**6), st.integers(1, 3), st.integers(1, 5))
def test_small_models_agree_with_every_path(seed, states, steps):
    random = np.random.default_rng(seed)
    document = random_gaussian(states, random, sensors=1)
    moves = np.array(document["transitions"]) * (
        np.eye(states) + (random.random((states, states)) > 0.3)
    )
    moves /= moves.sum(axis=1, keepdims=True)
    model, sensor = Model(document | {"transitions": moves}), document["sensors"]["x0"]
    readings = random.normal(0, 3, steps)
    likelihood = stats.norm.pdf(readings[:, None], sensor["mean"], sensor["sd"])
    paths = np.array(list(itertools.product(range(states), repeat=steps)))
    chances = np.array(document["initial"])[paths[:, 0]] * moves[paths[:, :-1], paths[:, 1:]].prod(
        axis=1
    )
    chances *= likelihood[np.arange(steps), paths].prod(axis=1)
    smoothed = (
        np.array([np.bincount(column, chances, states) for column in paths.T]) / chances.sum()
    )
    data = {"x0": readings}
    assert model.log_likelihood(data) == pytest.approx(np.log(chances.sum()), rel=1e-12)
    assert model.smooth(data) == pytest.approx(smoothed, abs=1e-12)
    assert model.filter(data)[-1] == pytest.approx(smoothed[-1], abs=1e-12)
    assert model.viterbi(data) == [f"s{state}" for state in paths[chances.argmax()]]


def oracles():
    random = np.random.default_rng(0)
    numbers, counts = random.normal(size=(400, 2)) * [1, 3], random.poisson(3, (400, 2))
    for shape in ("diag", "full", "tied", "spherical"):
        yield hmm.GaussianHMM(4, covariance_type=shape, random_state=0), numbers
    yield hmm.PoissonHMM(3, random_state=0), counts
    yield hmm.CategoricalHMM(3, random_state=0), counts[:, :1] % 4
    yield hmm.GMMHMM(2, n_mix=2, random_state=0), numbers[:, :1]


@pytest.mark.parametrize(("oracle", "values"), list(oracles()))
def test_hmmlearn_agrees_on_several_sequences(oracle, values):
    lengths = [150, 1, 249]
    oracle.fit(values, lengths)
    model = Model.from_hmmlearn(oracle)
    data = {f"x{i}": column for i, column in enumerate(values.T)} | {
        "entity": np.repeat([7, 3, 5], lengths)
    }
    assert model.log_likelihood(data) == pytest.approx(oracle.score(values, lengths), rel=1e-10)
    assert model.smooth(data) == pytest.approx(oracle.predict_proba(values, lengths), abs=1e-9)
    if not isinstance(oracle, hmm.CategoricalHMM):  # whose best paths tie
        assert list(map(int, model.viterbi(data))) == oracle.predict(values, lengths).tolist()


def test_interleaved_entities_are_kept_apart():
    model = Model(UMBRELLA)
    mixed = {"umbrella": np.repeat(DAYS["umbrella"], 2), "who": ["a", "b"] * 5}
    assert model.smooth(mixed, entity="who")[1::2] == pytest.approx(model.smooth(DAYS))


def test_underflow_never_rules_a_state_out():
    sensors = {"x": {"type": "gaussian", "mean": [0, 100], "sd": [1, 1]}}
    model = Model({"states": ["a", "b"], "transitions": np.eye(2), "sensors": sensors})
    data = {"x": [0.0] * 1000 + [100.0] * 1001}
    beliefs = model.filter(data)
    assert beliefs[[1998, 1999, 2000], 1] == pytest.approx([0, 0.5, 1], abs=1e-6)
    assert model.smooth(data)[0] == pytest.approx([0, 1])
    assert set(model.viterbi(data)) == {"b"}


def test_absurd_readings_leave_a_distribution():
    model = Model(random_gaussian(3, np.random.default_rng(1), sensors=1))
    data = {"x0": [1e99, -1e99, 0.0, 1e30] * 50}
    for beliefs in (model.filter(data), model.smooth(data)):
        assert beliefs.sum(axis=1) == pytest.approx(1)


def test_impossible_evidence_leaves_the_prediction():
    chain = {"states": ["a", "b", "c"], "initial": [1, 0, 0], "sensors": {"x": {"type": "state"}}}
    model = Model(chain | {"transitions": [[0.6, 0.4, 0], [0, 0.5, 0.5], [0, 0, 1]]})
    data = {"x": ["a", "c", "c"]}
    assert model.filter(data) == pytest.approx(np.array([[1, 0, 0], [0.6, 0.4, 0], [0, 0, 1]]))
    assert model.viterbi(data) == ["a", "b", "c"]
    assert model.log_likelihood(data) == -np.inf


def test_rows_from_before_1970_count_in_a_long_record():
    data = {"umbrella": [True] * 107, "year": [f"{year}-01-01" for year in range(1900, 2007)]}
    assert Model(UMBRELLA).log_likelihood(data, time="year") == Model(UMBRELLA).log_likelihood(data)
