"""Random timelines through the real engine, against the plain reference and against each other."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import stats

from streamfilter.data.source import Options, Source
from streamfilter.data.tables import in_memory
from streamfilter.hmm.inference import best_path, smoothed
from streamfilter.offline.steps import arrange
from tests.support.models import T0, Bench, plan, shares
from tests.support.reference import Reference, Sensor, from_dwell

DWELL, STEP, LATE = [300, 70, 140], 10, 45
CHANCES, MEANS, RATES = [0.07, 0.55, 0.31], [0.1, 1.7, 3.2], [0.2, 1.1, 2.3]
TYPES = {
    "flag": ({"type": "boolean", "p": CHANCES}, lambda v: stats.bernoulli.logpmf(int(v), CHANCES)),
    "level": (
        {"type": "gaussian", "mean": MEANS, "sd": [1.5] * 3},
        lambda v: stats.norm.logpdf(v, MEANS, 1.5),
    ),
    "events": ({"type": "poisson", "rate": RATES}, lambda v: stats.poisson.logpmf(v, RATES)),
}
holds = st.sampled_from([0, 5, 20, 35, 1000])
setups = st.fixed_dictionaries(
    {
        "timed": st.sampled_from([True, True, False]),
        "flag": st.tuples(st.sampled_from(["any", "last", "changed", "min"]), holds),
        "level": st.tuples(st.sampled_from(["last", "min", "max", "mean"]), holds),
        "events": st.tuples(st.sampled_from(["count", "last"]), holds),
        "switch_at": st.sampled_from([0, 0.6, 0.9]),
        "switch_after": st.sampled_from([0, 0, 25]),
    }
)
values = st.fixed_dictionaries(
    {},
    optional={
        "flag": st.sampled_from([True, False, None]),
        "level": st.sampled_from([0, 1.5, 4, None]),
        "events": st.sampled_from([1, None]),
    },
).filter(bool)
forwards = st.sampled_from([1, 2.5, 5, 10, 20, 60, 600])


def timelines(gaps):
    def accumulate(entries):
        times = T0 + np.cumsum([gap for gap, _ in entries])
        return [(float(time), reading) for time, (_, reading) in zip(times, entries, strict=True)]

    first = st.tuples(gaps, values.filter(lambda reading: set(reading.values()) != {None}))
    rest = st.lists(st.tuples(gaps, values), max_size=11)
    return st.builds(lambda first, rest: accumulate([first, *rest]), first, rest)


def build(setup, **keys):
    matrix, timed = from_dwell(DWELL, STEP), setup["timed"]
    model = {"states": ["a", "b", "c"], "initial": [0.5, 0.3, 0.2], "sensors": {}}
    model |= (
        {"step": f"{STEP}s", "dwell": [f"{d}s" for d in DWELL]}
        if timed
        else {"transitions": matrix}
    )
    sensors = {}
    for name, (spec, log_likelihood) in TYPES.items():
        reduce, hold = setup[name]
        timing = {"reduce": reduce} | ({"hold": f"{hold}s"} if hold else {})
        model["sensors"][name] = spec | (timing if timed else {})
        sensors[name] = Sensor(log_likelihood, reduce, hold)
    switching = setup["switch_at"], setup["switch_after"]
    rules = {"switch_at": switching[0], "switch_after": f"{switching[1]}s", "stale_after": "never"}
    inputs = [{"topic": "in/{entity}", "time": "t"}]
    bench = Bench(plan(model, inputs, late=f"{LATE}s", **rules, **keys))
    return bench, Reference(
        np.array(model["initial"]), matrix, sensors, STEP * timed, LATE, *switching
    )


def assert_agrees(belief, expected):
    steps, state, probabilities, surprise = expected
    assert (belief["step"], belief["state"]) == (steps, "abc"[state])
    assert shares(belief) == pytest.approx(probabilities, abs=1e-6)
    assert belief["surprise"] == pytest.approx(surprise, abs=1e-5)


ARRIVAL = T0 + 100_000


def messages(timeline):
    return [("in/e", {"t": time} | reading, False) for time, reading in timeline]


@given(setups, timelines(forwards | st.sampled_from([0, -3, -10, -45, -50])), forwards)
def test_every_belief_and_projection_is_the_references(setup, timeline, silence):
    bench, reference = build(setup)
    for (time, reading), message in zip(timeline, messages(timeline), strict=True):
        beliefs = bench.send_all([message], ARRIVAL)
        assert len(beliefs) == reference.offer(time, reading, ARRIVAL)
        if beliefs:
            assert_agrees(beliefs[0], reference.at())
    assert_agrees(
        bench.look("e", ARRIVAL + silence), reference.at(reference.readings[-1][0] + silence)
    )


@given(setups, timelines(forwards | st.sampled_from([0, -10, -50])))
def test_batch_size_and_ticks_change_nothing(setup, timeline):
    together, apart = build(setup)[0], build(setup)[0]
    one_by_one = []
    for message in messages(timeline):
        one_by_one += apart.send_all([message], ARRIVAL)
        apart.tick(ARRIVAL + 500)
    assert together.send_all(messages(timeline), ARRIVAL) == one_by_one


@given(setups, timelines(forwards), st.randoms(use_true_random=False))
def test_repeats_and_order_within_late_change_nothing(setup, timeline, random):
    tidy, untidy = build(setup, lag=3)[0], build(setup, lag=3)[0]
    tidy.send_all(messages(timeline), ARRIVAL)
    delayed = sorted(timeline * 2, key=lambda reading: reading[0] + random.uniform(0, LATE))
    assume(set(delayed[0][1].values()) != {None})  # which would start no entity
    assert len(untidy.send_all(messages(delayed), ARRIVAL)) == len(timeline)
    assert untidy.look("e", ARRIVAL) == tidy.look("e", ARRIVAL)


@given(setups, timelines(forwards), st.sampled_from([1, 4]))
def test_lag_is_the_offline_answer_on_the_readings_so_far(setup, timeline, lag):
    bench = build(setup, lag=lag)[0]
    last = bench.send_all(messages(timeline), ARRIVAL)[-1]
    model, first = bench.engine.model, max(last["step"] - lag, 1)
    table = {name: [reading.get(name, "") for _, reading in timeline] for name in TYPES}
    source = Source(
        in_memory(table | {"t": [time for time, _ in timeline]}),
        model,
        bench.engine.settings,
        Options(time="t"),
    )
    steps = arrange(model, source.settings, source.whole()).sequences
    assert len(steps.values) == last["step"]
    assert last["smoothed"]["step"] == first
    assert shares(last["smoothed"]) == pytest.approx(
        smoothed(model, steps).beliefs[first - 1], abs=1e-6
    )
    assert last["path"] == ["abc"[state] for state in best_path(model, steps)[first - 1 :]]


@given(
    st.sampled_from(["last", "min", "max", "mean"]),
    st.lists(
        st.tuples(st.integers(1, 40), st.sampled_from([0.1, 1.7, 3.3])), min_size=1, max_size=6
    ),
)
def test_a_held_sensor_may_repeat_itself_or_speak_on_change(reduce, stretches):
    setup = {"timed": True, "switch_at": 0, "switch_after": 0, "level": (reduce, 1000)}
    setup |= {"flag": ("any", 0), "events": ("last", 0)}
    levels = [level for seconds, level in stretches for _ in range(seconds)]
    every = [(T0 + second, {"level": level}) for second, level in enumerate(levels)]
    changes = [reading for i, reading in enumerate(every) if i == 0 or levels[i] != levels[i - 1]]
    looks = []
    for timeline in (every, changes):
        bench = build(setup)[0]
        bench.send_all(messages(timeline), timeline[-1][0])
        looks.append(bench.look("e", T0 + 300))
    assert looks[0] == looks[1]


@given(setups, timelines(forwards), st.lists(st.sampled_from([None, 0.1, 0.6]), min_size=12))
def test_gaps_are_the_references(setup, timeline, shares_heard):
    bench, reference = build(setup | {"timed": True})
    following = [time for time, _ in timeline[1:]] + [timeline[-1][0] + 600]
    for (time, reading), then, share in zip(timeline, following, shares_heard, strict=False):
        (belief,) = bench.send("in/e", {"t": time} | reading, time, qos=0)
        reference.offer(time, reading, time)
        assert_agrees(belief, reference.at())
        if share:
            began = round(time + share * (then - time), 3)
            bench.outage(began, then)
            reference.gap(began)
    assert_agrees(bench.look("e", following[-1]), reference.at(following[-1]))
