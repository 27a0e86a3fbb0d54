"""The presets through a week of outages, lost messages and steps of the clock."""

from itertools import pairwise

import numpy as np
import pytest

from streamfilter.messages.decoding.compose import compose
from tests.support.models import T0, Bench, micros, preset

TICK, WEEK = 10, 7 * 86400


def troubles(random):
    """By tick: an outage, as its kind and its length, or a step of the clock."""
    found, second = {}, 0
    while (second := second + TICK * int(random.exponential(400) + 1)) < WEEK:
        kind = random.choice(["daemon", "broker", "clock"])
        if kind == "clock":
            found[second] = (
                kind,
                int(random.choice([-1, 1]) * random.choice([30, 700, 7200, 90_000])),
            )
        else:
            found[second] = kind, TICK * int(random.choice([1, 6, 30, 60, 400]))
            second += found[second][1]
    return found


def live_through(filter_plan, readings, qos, random):
    """Each published change of state with its true time, and when each gap began."""
    bench, (source, *_), trouble = Bench(filter_plan), filter_plan.inputs, troubles(random)
    published, gaps, backlog, error, outage = [], [], [], 0, None
    for second in range(0, WEEK, TICK):
        kind, amount = trouble.get(second, (None, 0))
        error += amount * (kind == "clock")
        now = T0 + second + error
        if kind == "clock":
            bench.pipeline.step_clock(micros(amount), micros(now))
        elif kind:
            outage, backlog = (kind, now - TICK, second + amount), []
            gaps.append(second)
            if kind == "broker":
                bench.pipeline.lose_hearing(micros(now - TICK))
        if outage and second == outage[2]:
            if outage[0] == "daemon":
                bench = Bench(filter_plan, bench.engine)
                bench.pipeline.resume(micros(outage[1]), micros(now))
            bench.pipeline.reconnect(micros(now), has_backlog=outage[0] == "daemon" or qos == 1)
            for message in backlog:
                bench.send(*message, now)
            bench.pipeline.catch_up(micros(now))
            outage = None
        if second in readings:
            (message,) = compose(source, "e", dict.fromkeys(source.paths, readings[second]), now)
            if not outage:
                bench.send(*message, now, qos=qos)
            elif qos and outage[0] == "daemon":
                backlog.append(message)
        if not outage or outage[0] == "broker":
            bench.tick(now)
        published += [(second, state) for state in bench.states]
        bench.retained.clear()
    changes = [new for old, new in pairwise([(0, None), *published]) if new[1] != old[1]]
    return changes, gaps


def loads_and_watts(random):
    watts, loads = np.full(WEEK // TICK, 0.5), []
    for start in range(1000, len(watts) - 2000, 2500):
        at = start = start + int(random.integers(600))
        for _ in range(random.integers(6, 12)):  # turns of the drum, with pauses of up to 2 minutes
            end = at + int(random.integers(24, 60))
            watts[at:end] = random.uniform(60, 2000, end - at)
            at = end + int(random.integers(13))
        loads.append((start * TICK, end * TICK))
    return loads, watts


@pytest.mark.parametrize("qos", [0, 1])
@pytest.mark.parametrize("seed", range(3))
def test_the_washer_never_invents_a_load_or_finishes_early(seed, qos):
    random = np.random.default_rng(seed)
    loads, watts = loads_and_watts(random)
    readings = {
        s: float(watts[s // TICK]) for s in range(0, WEEK, 60) if qos or random.random() > 0.05
    }
    changes, _ = live_through(preset("washer"), readings, qos, random)
    finishes = 0
    for (_, before), (time, state) in pairwise(changes):
        is_running = any(start <= time < end for start, end in loads)
        if state == "idle" and before == "washing":
            assert not is_running, time
            finishes += 1
        if state == "washing" and before == "idle":
            assert any(start <= time < end + 300 for start, end in loads), time
    assert 0.8 * len(loads) <= finishes <= len(loads)


@pytest.mark.parametrize("qos", [0, 1])
@pytest.mark.parametrize("seed", range(3))
def test_no_room_is_held_occupied_by_a_value_from_before_a_gap(seed, qos):
    random, readings, second = np.random.default_rng(seed), {0: False}, 0
    while (second := second + TICK * int(random.exponential(700) + 1)) < WEEK - 7200:
        readings[second] = True
        readings[second := second + TICK * int(random.integers(6, 200))] = False
    changes, gaps = live_through(preset("occupancy"), readings, qos, random)
    moving = [(a, b) for a, b in pairwise(readings) if readings[a]]
    assert sum(start < gap <= end for start, end in moving for gap in gaps) > 5
    for (began, state), (ended, _) in pairwise([*changes, (WEEK, None)]):
        # In silence a room takes 45 minutes to empty, and an outage may hide that for an hour more.
        for time in range(began, ended, 300) if state == "occupied" else ():
            assert any(start <= time <= end + 2700 + 4000 for start, end in moving), time
    assert sum(state == "occupied" for _, state in changes) > len(moving) / 2
