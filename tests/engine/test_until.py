"""How long: against simulation of the chain, and closed forms."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from streamfilter import Model
from streamfilter.durations import SECOND
from streamfilter.errors import UserError
from streamfilter.hmm.model import Hmm
from streamfilter.hmm.moves import parse_stay
from tests.engine import test_context as context
from tests.support.models import ROOM, T0, UMBRELLA, Bench, plan, random_gaussian

LEVELS = [0.1, 0.5, 0.9]
LOAD = {
    "states": ["idle", "washing"],
    "initial": {"washing": 1},
    "step": "10s",
    "dwell": {"idle": "forever", "washing": "90m ± 10m"},
}


def levels(belief, state):
    return list(belief["until"][state].values())


@pytest.mark.parametrize("seed", range(5))
def test_it_agrees_with_simulation(seed):
    random = np.random.default_rng(seed)
    document = random_gaussian(4, random, sensors=1)
    moves = 0.9 * np.eye(4) + 0.1 * np.array(document["transitions"])
    bench = Bench(plan(document | {"transitions": moves}, until=["s3"]))
    (belief,) = bench.send("in/e", {"x0": 0})
    chances = np.array(list(belief["belief"].values()))
    states = random.choice(4, 20_000, p=chances / chances.sum())
    waited = np.zeros(len(states))
    while len(away := np.flatnonzero(states != 3)):
        waited[away] += 1
        states[away] = (random.random((len(away), 1)) > moves[states[away]].cumsum(1)).sum(1)
    assert levels(belief, "s3") == pytest.approx(np.quantile(waited, LEVELS), rel=0.06, abs=1)


@pytest.mark.parametrize("dwell", [100, 10**4, 10**9])
def test_a_plain_stay_is_exponential_however_long(dwell):
    bench = Bench(plan(LOAD | {"dwell": ["forever", f"{dwell}s"]}, until=["idle", "washing"]))
    (belief,) = bench.send("in/e", {})
    expected = np.ceil(stats.expon.ppf(LEVELS, scale=dwell) / 10) * 10
    assert levels(belief, "idle") == pytest.approx(expected, rel=1e-4)
    assert levels(belief, "washing") == [0, 0, 0]


def test_it_is_null_where_it_may_never_be():
    moves = [[0.5, 0.15, 0.35], [0, 1, 0], [0, 0, 1]]
    model = {"states": ["a", "b", "c"], "initial": {"a": 1}, "transitions": moves}
    (belief,) = Bench(plan(model, until=["b"])).send("in/e", {})
    assert levels(belief, "b") == [1, None, None]


@pytest.mark.parametrize(("mean", "sd"), [(90, 10), (90, 37), (60, 55), (60, 60), (60, 200)])
def test_a_stay_has_its_mean_and_spread(mean, sd):
    model = Hmm.from_document(LOAD | {"step": "1m", "dwell": ["forever", f"{mean}m +- {sd}m"]})
    waits = np.linalg.inv(-model.hidden.rates[1:, 1:])
    first, second = waits.sum(axis=1)[0], 2 * (waits @ waits).sum(axis=1)[0]
    assert (first, np.sqrt(second - first**2)) == pytest.approx((mean, sd))
    assert parse_stay(model.document()["dwell"]["washing"]) == (
        mean * 60 * SECOND,
        sd * 60 * SECOND,
    )


def test_the_time_left_counts_down_and_no_phase_shows():
    bench = Bench(plan(LOAD, until=["idle"], lag=2, publish={"min_change": 0.1}))
    (belief,) = bench.send("in/e", {})
    expected = stats.gamma.ppf(LEVELS, 81, scale=5400 / 81)
    assert levels(belief, "idle") == pytest.approx(expected, abs=10)
    assert bench.tick(T0 + 60) == []
    (belief,) = bench.tick(T0 + 3000)
    assert levels(belief, "idle") == pytest.approx(expected - 3000, abs=10)
    assert "#" not in json.dumps(belief)


def test_the_time_of_finishing_stays_put_within_a_step_and_that_is_no_news():
    model = LOAD | {"step": "10m"}
    bench, start = Bench(plan(model, until=["idle", "washing"])), T0 // 600 * 600
    beliefs = [bench.send("in/e", {}, start + seconds)[0] for seconds in (0, 200, 599)]
    assert {b["time"] + b["until"]["idle"]["median"] for b in beliefs} == {start + 5400}
    assert levels(beliefs[-1], "washing") == [0, 0, 0]

    bench = Bench(plan(model, until=["idle"], publish={"min_change": 0.01}))
    assert [len(bench.send("in/e", {}, start + seconds)) for seconds in (0, 599)] == [1, 0]


def test_too_narrow_a_spread_is_refused():
    with pytest.raises(UserError, match="at least 5%"):
        Model(LOAD | {"dwell": ["forever", "90m ± 1m"]})


def test_the_mean_of_a_stay_with_a_spread_is_learned():
    truth = ROOM | {"dwell": ["5m", "10m ± 2m"], "sensors": {"x": {"type": "state"}}}
    learned = Model(truth | {"dwell": ["5m", "20m ± 4m"]}).fit(Model(truth).sample(9000, 1)[1], 20)
    mean, sd = parse_stay(learned.to_dict()["dwell"]["occupied"])
    assert (mean / SECOND, sd / mean) == pytest.approx((600, 0.2), rel=0.05)


@settings(max_examples=20)
@given(context.setups, context.timelines, st.integers(0, 1))
def test_under_rules_it_is_the_references(setup, timeline, target):
    document, reference = context.build(setup)
    name = ["empty", "occupied"][target]
    bench = Bench(context.planned(document, until=[name]))
    for time, reading in context.dated(setup, timeline):
        (belief,) = bench.send("in/e", reading, time)
        reference.readings.append((time, reading))
    for level, seconds in zip(LEVELS, levels(belief, name), strict=True):
        if seconds is not None and (steps := -(-seconds // context.STEP)) < 60:
            assert not seconds or (time + seconds) % context.STEP < 1
            assert reference.forecast(time, steps, trap=target)[target] >= level - 1e-6
            assert not steps or reference.forecast(time, steps - 1, trap=target)[target] < level


def test_a_long_chain_is_what_a_dense_one_would_be():
    random = np.random.default_rng(0)
    document = random_gaussian(40, random, sensors=1)
    moves = 0.7 * np.eye(40) + 0.3 * np.roll(np.eye(40), 1, axis=1)
    sparse, dense = (Model(document | {"transitions": moves + extra}) for extra in (0, 1e-290))
    assert (len(sparse._hmm.links), len(dense._hmm.links)) == (41 + 80, 0)
    data = sparse.sample(300, seed=1)[1]
    assert sparse.smooth(data) == pytest.approx(dense.smooth(data), abs=1e-9)
    assert sparse.viterbi(data) == dense.viterbi(data)


def test_since_is_when_the_published_state_changed():
    bench = Bench(plan(ROOM, stale_after="6h"))
    assert bench.send("in/e", {"motion": False}, T0)[0]["since"] == T0
    assert bench.send("in/e", {"motion": True}, T0 + 25)[0]["since"] == T0 + 25
    assert bench.send("in/e", {"motion": True}, T0 + 95)[0]["since"] == T0 + 25
    assert bench.look("e", T0 + 30_000)["since"] == T0 + 95 + 6 * 3600


def test_a_fleet_is_ranked_by_it():
    bench = Bench(plan(UMBRELLA | {"transitions": [[0.99, 0.01], [0.3, 0.7]]}, until=["dry"]))
    for name, umbrellas in {"wet": [1, 1, 1], "dry": [0, 0, 0], "turning": [0, 1]}.items():
        bench.send_all([(f"in/{name}", {"umbrella": each}, False) for each in umbrellas])
    rows = bench.filter.overview.foremost(np.arange(3), 3)
    assert bench.engine.entities.names_of(rows) == ["turning", "wet", "dry"]
