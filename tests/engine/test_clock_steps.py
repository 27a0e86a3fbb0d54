import pytest

from tests.support.models import ROOM, T0, Bench, micros, plan

HOUR = 3600
STAMPED = [{"topic": "in/{entity}", "time": "t"}]
QUICK = ROOM | {"dwell": ["1h", "30s"]}


def step(bench, by, now):
    bench.pipeline.step_clock(micros(by), micros(now))


def restarted(bench, heard_until, now):
    again = Bench(bench.filter.plan, bench.engine, bench.pipeline._early)
    again.pipeline.resume(micros(heard_until), micros(now))
    again.pipeline.reconnect(micros(now), has_backlog=True)
    return again


@pytest.mark.parametrize("by", [2 * HOUR, -2 * HOUR, 200, -200, 400 * 24 * HOUR])
@pytest.mark.parametrize("stamps", [None, "right", "as wrong"])
def test_a_clock_that_is_wrong_for_one_reading_costs_no_more_than_that(by, stamps):
    bench = Bench(plan(QUICK, STAMPED if stamps else [{"topic": "in/{entity}"}]))
    bench.send("in/e", {"t": T0, "motion": False}, T0)
    step(bench, by, T0 + 10 + by)
    bench.send("in/e", {"t": T0 + 20 + by * (stamps == "as wrong"), "motion": False}, T0 + 20 + by)
    step(bench, -by, T0 + 30)
    bench.problems.clear()
    assert bench.send("in/e", {"t": T0 + 40, "motion": True}, T0 + 40)[0]["state"] == "occupied"
    bench.send("in/e", {"t": T0 + 50, "motion": False}, T0 + 50)
    belief = bench.look("e", T0 + 300)
    assert (belief["state"], belief["time"], bench.problems) == ("empty", T0 + 300, [])


@pytest.mark.parametrize("inputs", [STAMPED, [{"topic": "in/{entity}"}]])
def test_nor_does_it_when_it_is_put_right_between_two_runs(inputs):
    bench = Bench(plan(QUICK, inputs))
    bench.send("in/e", {"t": T0 + 2 * HOUR, "motion": True}, T0 + 2 * HOUR)
    bench = restarted(bench, T0 + 2 * HOUR, T0 + 30)
    bench.pipeline.catch_up(bench.pipeline._now)
    bench.send("in/e", {"t": T0 + 40, "motion": False}, T0 + 40)
    assert (bench.look("e", T0 + 300)["state"], bench.problems) == ("empty", [])


def test_a_jump_and_its_undoing_change_nothing():
    bench, steady = Bench(plan(ROOM)), Bench(plan(ROOM))
    for each in (bench, steady):
        each.send("in/e", {"motion": False})
    step(bench, 48 * HOUR, T0 + 48 * HOUR)
    bench.tick(T0 + 48 * HOUR)
    step(bench, -48 * HOUR, T0 + 1)
    assert (bench.states, bench.look("e", T0 + 60)) == (["empty"], steady.look("e", T0 + 60))


@pytest.mark.parametrize("stopped_at", [0, HOUR], ids=["at the last shutdown", "before it"])
@pytest.mark.parametrize("by_restart", [False, True])
def test_right_stamps_are_not_lost_to_a_clock_that_boots_behind(stopped_at, by_restart):
    filter_plan = plan(ROOM, STAMPED)
    unbroken, bench = Bench(filter_plan), Bench(filter_plan)
    readings = [("in/e", {"t": T0 + 60 * i, "motion": i % 7 == 0}, False) for i in range(61)]
    for message in readings:
        unbroken.send_all([message], message[1]["t"])
    bench.send_all(readings[:1], T0)
    bench = restarted(bench, T0 + stopped_at, T0)
    bench.send_all(readings[1:], T0 + 1)
    bench.pipeline.catch_up(bench.pipeline._now)
    if by_restart:
        bench = restarted(bench, T0 + 2, T0 + HOUR + 3)
        bench.pipeline.catch_up(bench.pipeline._now)
    else:
        step(bench, HOUR, T0 + HOUR + 3)
    ends = [
        each.send("in/e", {"t": T0 + HOUR + 9, "motion": False}, T0 + HOUR + 9)
        for each in (bench, unbroken)
    ]
    assert ends[0] == ends[1]


def test_a_device_that_is_ahead_is_not_believed_because_the_clock_was_set():
    bench = Bench(plan(ROOM, STAMPED))
    bench.send("in/e", {"t": T0 + HOUR, "motion": True}, T0)
    step(bench, 60, T0 + 2 * HOUR)
    assert len(bench.engine.entities) == 0


def test_a_step_forward_after_a_start_lengthens_the_outage():
    bench = Bench(plan(ROOM))
    bench.send("in/e", {"motion": True}, qos=0)
    bench = restarted(bench, T0, T0 + 5)
    bench.pipeline.catch_up(bench.pipeline._now)
    bench.tick(T0 + 5)
    step(bench, 24 * HOUR, T0 + 24 * HOUR + 6)
    bench.tick(T0 + 24 * HOUR + 6)
    assert bench.states == ["occupied", "unknown"]


def test_a_restart_does_not_believe_a_stamp_that_the_next_one_contradicts():
    bench = Bench(plan(ROOM, STAMPED))
    bench.send("in/e", {"t": T0, "motion": False}, T0)
    bench.send("in/e", {"t": T0 + 3 * HOUR, "motion": True}, T0 + 1)
    bench = restarted(bench, T0 + 2, T0 + 4 * HOUR)
    backlog = [("in/e", {"t": T0 + 900 * i, "motion": False}, False) for i in range(1, 16)]
    assert len(bench.send_all(backlog, T0 + 4 * HOUR)) == 15
    bench.pipeline.catch_up(micros(T0 + 4 * HOUR))
    assert (bench.changes, bench.filter.tally.applied) == (["empty"], 15)


def test_a_run_under_a_clock_that_was_ahead_lets_no_stamp_freeze_an_entity():
    bench = restarted(Bench(plan(QUICK, STAMPED)), T0 + 24 * HOUR, T0)
    bench.pipeline.catch_up(micros(T0))
    bench.send("in/e", {"t": T0 + 20 * HOUR, "motion": False}, T0 + 1)
    assert bench.send("in/e", {"t": T0 + 60, "motion": True}, T0 + 60)[0]["state"] == "occupied"


def test_a_jump_long_after_a_start_ages_nobody():
    bench = Bench(plan(ROOM | {"dwell": ["30d", "1h"]}))
    bench.send("in/e", {"motion": True}, qos=0)
    bench = restarted(bench, T0, T0 + 5)
    bench.pipeline.catch_up(micros(T0 + 5))
    before = bench.look("e", T0 + 1200)
    step(bench, 5 * HOUR, T0 + 5 * HOUR + 1000)
    bench.tick(T0 + 5 * HOUR + 1000)
    step(bench, -5 * HOUR, T0 + 1001)
    assert (bench.changes, bench.look("e", T0 + 1200)) == (["occupied"], before)
