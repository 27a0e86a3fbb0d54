"""Random models with groups, signals and rules, against the plain reference and every path."""

import itertools
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.linalg import expm

from streamfilter import Model
from streamfilter.engine import engine as engine_module
from tests.support.models import Bench, micros, plan, shares
from tests.support.reference import Sensor
from tests.support.reference_context import ContextReference, Rule, rates_of
from tests.support.stores import Kept

STEP, ZONE, STATES = 60, "Europe/Paris", ["empty", "moving", "still"]
GROUPS = np.array([[1, 0], [0, 1], [0, 1]])
# Ten minutes before the clocks go forward, before they go back, and before a Sunday ends.
STARTS = [
    datetime(*parts, tzinfo=UTC).timestamp()
    for parts in [(2026, 3, 29, 0, 50), (2026, 10, 25, 0, 50), (2026, 6, 7, 21, 50)]
]
SIGNALS = {
    "swung": {"changed": "door"},
    "stirred": {"rose": "motion"},
    "quiet": {"since": "motion"},
    "since_door": {"since": "swung"},
    "usual": {"average": "level", "over": 150},
    "rise": {"trend": "level", "over": 200},
    "jitter": {"spread": "level", "over": 90},
    "speed": {"rate": "level"},
    "flow": {"rate": "level", "counter": True},
    "extra": {"baseline": "level", "first": 3},
    "rise_of_usual": {"trend": "usual", "over": 100},
    "hour": {"clock": "hour"},
    "day": {"clock": "weekday"},
}
CONDITIONS = [  # none of which hides another
    {"conditions": {"swung": True}},
    {"conditions": {"door": True, "stirred": True}},
    {"conditions": {"door": False, "quiet": {"above": 150, "below": 700}}},
    {"conditions": {"since_door": {"below": 200}, "level": {"above": 1}}},
    {"conditions": {"rise": {"above": 0.21}}},
    {"conditions": {"usual": {"below": 0.77}}},
    {"conditions": {"jitter": {"above": 0.13}}},
    {"conditions": {"hour": [0, 3], "motion": False}},
    {"during": (125, 185)},
    {"during": (1435, 10), "days": ("sun",)},
    {"days": ("mon",), "conditions": {"door": True}},
]
MEANS = np.array([0.1, 0.9, -0.4])
SCALES = {"quiet": 900, "since_door": 900, "speed": 0.05, "flow": 0.05, "hour": 20, "day": 6}

dwells = st.lists(st.sampled_from([45, 200, 900, 9000]), min_size=3, max_size=3)
setups = st.fixed_dictionaries(
    {
        "start": st.sampled_from(STARTS),
        "dwell": dwells,
        "holds": st.tuples(*[st.sampled_from([0, 100, 1000, 90_000])] * 3),
        "scored": st.sets(st.sampled_from(sorted(SIGNALS)), max_size=3),
        "rules": st.lists(
            st.tuples(st.sampled_from(CONDITIONS), dwells, st.sets(st.integers(0, 2))),
            max_size=4,
            unique_by=lambda rule: str(rule[0]),
        ),
    }
)
values = st.fixed_dictionaries(
    {},
    optional={
        "motion": st.booleans(),
        "door": st.sampled_from([True, False, True, None]),
        "level": st.sampled_from([0, 1.5, 4]),
    },
).filter(lambda reading: set(reading.values()) - {None})
waits = st.sampled_from([7, 20, 60, 130, 600, 2400])
timelines = st.lists(st.tuples(waits, values), min_size=1, max_size=8)
few = settings(max_examples=60)


def build(setup):
    """A model's document, and its reference."""
    usual_next, own_next = (
        [[0, 1, 0], [0.6, 0, 0.4], [0, 1, 0]],
        [[0, 0.5, 0.5], [0, 0, 1], [1, 0, 0]],
    )
    holds = dict(zip(["motion", "door", "level"], setup["holds"], strict=True))
    held = {name: {"hold": f"{hold}s"} if hold else {} for name, hold in holds.items()}
    chances = [0.02, 0.7, 0.1]
    sensors, scores = {"motion": {"type": "boolean", "p": chances} | held["motion"]}, {}
    for name in setup["scored"]:
        if name in ("swung", "stirred"):
            sensors[name] = {"type": "boolean", "p": chances}
            scores[name] = lambda value: stats.bernoulli.logpmf(int(value), chances)
        else:
            sd = 3 * SCALES.get(name, 1)
            sensors[name] = {"type": "gaussian", "mean": MEANS * sd, "sd": [sd] * 3}
            scores[name] = lambda value, sd=sd: stats.norm.logpdf(value, MEANS * sd, sd)
    when, rules = [], []
    for tests, dwell, named in setup["rules"]:
        minutes = [f"{minute // 60}:{minute % 60:02}" for minute in tests.get("during", ())]
        when.append(
            {
                "if": tests.get("conditions", {}),
                "during": "-".join(minutes) or [],
                "days": list(tests.get("days", ())),
                "dwell": {STATES[i]: f"{dwell[i]}s" for i in named},
                "next": {STATES[i]: own_next[i] for i in named if i},
            }
        )
        stays = [dwell[i] if i in named else setup["dwell"][i] for i in range(3)]
        successors = [own_next[i] if i in named and i else usual_next[i] for i in range(3)]
        rules.append(Rule(rates_of(stays, successors), **tests))
    document = {
        "states": STATES,
        "groups": {"occupied": ["moving", "still"]},
        "initial": [0.5, 0.3, 0.2],
        "step": f"{STEP}s",
        "timezone": ZONE,
        "dwell": [f"{stay}s" for stay in setup["dwell"]],
        "next": usual_next,
        "readings": {
            "door": {"type": "boolean", "reduce": "last"} | held["door"],
            "level": {"type": "number", "reduce": "last"} | held["level"],
        },
        "signals": {
            name: spec | ({"over": f"{spec['over']}s"} if "over" in spec else {})
            for name, spec in SIGNALS.items()
        },
        "sensors": sensors,
        "when": when,
    }
    received = {
        "motion": Sensor(lambda v: stats.bernoulli.logpmf(int(v), chances), "any", holds["motion"]),
        "door": Sensor(lambda _: 0, "last", holds["door"]),
        "level": Sensor(lambda _: 0, "last", holds["level"]),
    }
    return document, ContextReference(
        np.array(document["initial"]),
        None,
        received,
        STEP,
        rates=rates_of(setup["dwell"], usual_next),
        signals=SIGNALS,
        scores=scores,
        rules=rules,
        groups=GROUPS,
        zone=ZoneInfo(ZONE),
    )


def planned(document, *, stamped=False, **keys):
    source = {"topic": "in/{entity}"} | ({"time": "t"} if stamped else {})
    return plan(document, [source], stale_after="never", **keys)


def dated(setup, timeline):
    times = setup["start"] + np.cumsum([wait for wait, _ in timeline])
    return [(float(time), reading) for time, (_, reading) in zip(times, timeline, strict=True)]


@few
@given(setups, timelines, waits)
def test_beliefs_and_forecasts_are_the_references(setup, timeline, silence):
    document, reference = build(setup)
    bench = Bench(planned(document, predict=["2m", "25m"], reach=["occupied"]))
    for time, reading in dated(setup, timeline):
        (belief,) = bench.send("in/e", reading, time)
        reference.readings.append((time, reading))
        bench.tick(time + 3)
    assert shares(belief) == pytest.approx(reference.belief() @ GROUPS, abs=2e-6)
    now = time + silence + 0.5
    bench.tick(now - silence / 2)
    belief = bench.look("e", now)
    assert shares(belief) == pytest.approx(reference.belief(now) @ GROUPS, abs=2e-6)
    for horizon, steps in (("2m", 2), ("25m", 25)):
        expected = reference.forecast(now, steps)
        assert shares(belief["predictions"], horizon) == pytest.approx(expected, abs=2e-6)
        expected = reference.forecast(now, steps, trap=1)[1]
        assert belief["reach"][horizon]["occupied"] == pytest.approx(expected, abs=2e-6)


@few
@given(setups, timelines, waits)
def test_the_api_has_each_signal_and_the_rule(setup, timeline, silence):
    document, reference = build(setup | {"scored": {"rise", "usual", "jitter", "rise_of_usual"}})
    bench = Bench(planned(document))
    for time, reading in dated(setup, timeline):
        bench.send("in/e", reading, time)
        reference.readings.append((time, reading))
    rates, expected = reference.steps(time + silence)[-1]
    evidence, rule = bench.engine.evidence(0, micros(time + silence))
    assert [reference, *reference.rules][rule].rates is rates
    for name, value in expected.items():
        found = evidence[bench.engine.model.columns[name]]
        assert found == pytest.approx(np.nan if value is None else value + 0, abs=1e-9, nan_ok=True)


@few
@given(setups, st.lists(st.tuples(st.sampled_from([20, 60]), values), min_size=1, max_size=5))
def test_smoothing_and_the_best_path_agree_with_every_path(setup, timeline):
    document, reference = build(setup)
    reference.readings = dated(setup, timeline)
    steps = reference.steps(None)
    paths = np.array(list(itertools.product(range(3), repeat=len(steps))))
    chances = reference.initial[paths[:, 0]]
    for k, (rates, evidence) in enumerate(steps):
        chances = chances * reference.likelihood(evidence)[paths[:, k]]
        chances *= expm(rates * STEP)[paths[:, k - 1], paths[:, k]] if k else 1
    smoothed = np.array([np.bincount(column, chances, 3) for column in paths.T]) / chances.sum()
    times = np.array([time for time, _ in reference.readings])
    of_row = (times // STEP - times[0] // STEP).astype(int)
    data = {n: [r.get(n, "") for _, r in reference.readings] for n in reference.sensors}
    model, data = Model(document), data | {"time": times}
    assert model.smooth(data) == pytest.approx((smoothed @ GROUPS)[of_row], abs=1e-9)
    assert model.log_likelihood(data) == pytest.approx(np.log(chances.sum()), abs=1e-9)
    best = [model.states[min(state, 1)] for state in paths[chances.argmax()]]
    assert model.viterbi(data) == [best[k] for k in of_row]

    bench = Bench(planned(document, lag=10))
    for time, reading in reference.readings:
        (belief,) = bench.send("in/e", reading, time)
    assert shares(belief["smoothed"]) == pytest.approx(smoothed[0] @ GROUPS, abs=2e-6)
    assert belief["path"] == best


@settings(max_examples=25)
@given(setups, timelines, st.randoms(use_true_random=False))
def test_late_readings_and_restarts_change_nothing(tmp_path_factory, setup, timeline, random):
    late = planned(build(setup)[0], stamped=True, late="5m", lag=2, predict=["10m"])
    tidy, path = Bench(late), tmp_path_factory.mktemp("store") / "state.db"
    readings, arrival = dated(setup, timeline), setup["start"] + 30_000
    for time, reading in readings:
        tidy.send("in/e", {"t": time} | reading, arrival)
    for time, reading in sorted(readings, key=lambda each: each[0] + random.uniform(0, 300)):
        kept = Kept(path, late)
        kept.bench.send("in/e", {"t": time} | reading, arrival)
        kept.commit(arrival)
        kept.close()
    assert kept.bench.look("e", arrival + 900) == tidy.look("e", arrival + 900)


def test_a_scaled_baseline_waits_for_its_first_values():
    signals = {"z": {"baseline": "x", "first": 3, "scaled": True}}
    model = {"states": ["a"], "transitions": [[1]], "readings": {"x": {"type": "number"}}}
    bench, found = Bench(plan(model | {"signals": signals})), []
    for x in (1, 2, 6, 10):
        bench.send("in/e", {"x": x})
        found.append(bench.engine.evidence(0, 0)[0][bench.engine.model.columns["z"]])
    assert found == pytest.approx(
        [np.nan, np.nan, *(np.array([3, 7]) / np.std([1, 2, 6]))], nan_ok=True
    )


@pytest.fixture
def runs_made(monkeypatch):
    made, track_runs = [], engine_module.track_runs

    def counting(tracker, tracks, runs, *rest):
        made.append(len(runs))
        return track_runs(tracker, tracks, runs, *rest)

    monkeypatch.setattr(engine_module, "track_runs", counting)
    return made


def quiet_room(scored):
    rules = [(CONDITIONS[2], [45] * 3, {1}), (CONDITIONS[8], [9000] * 3, {2})]
    setup = {"dwell": [9000, 900, 200], "holds": [10**8] * 3, "scored": scored, "rules": rules}
    document = build(setup)[0]
    document["signals"] = {name: document["signals"][name] for name in ("swung", "quiet", "rise")}
    bench = Bench(planned(document | {"step": "1s"}))
    bench.send("in/e", {"motion": True, "door": False, "level": 0}, STARTS[0])
    bench.send("in/e", {"motion": False, "level": 4}, STARTS[0] + 5)
    return bench


def test_a_year_of_silence_costs_a_few_runs_for_each_change_of_rule(runs_made):
    quiet_room({"rise"}).look("e", STARTS[0] + 365 * 86400)
    settling = 200 * np.log(4 / 1e-12)
    assert sum(runs_made) < 4 * 365 + settling


def test_the_timer_goes_on_from_its_last_tick(runs_made):
    bench = quiet_room({"quiet"})  # which is new in every step
    bench.pipeline.tick("f", np.array([0]), micros(STARTS[0] + 5000))
    runs_made.clear()
    bench.pipeline.tick("f", np.array([0]), micros(STARTS[0] + 5010))
    assert sum(runs_made) < 20
