import numpy as np
import pytest

from tests.support.models import ROOM, T0, UMBRELLA, Bench, plan, shares

AVAILABLE = [{"topic": "in/{entity}"}, {"topic": "in/{entity}/up", "availability": ["motion"]}]


def test_motion_switches_at_once_and_the_timer_switches_back():
    bench = Bench(plan(ROOM))
    bench.send("in/e", {"motion": False})
    assert bench.send("in/e", {"motion": True}, T0 + 1)[0]["state"] == "occupied"
    bench.send("in/e", {"motion": False}, T0 + 2)
    assert bench.tick(T0 + 9) == []
    for second in range(10, 600):
        bench.tick(T0 + second)
    assert bench.states == ["empty", "occupied", "empty"]


@pytest.mark.parametrize("min_change", [0, 0.05])
def test_the_timer_misses_nothing_by_sleeping(min_change):
    short = ROOM | {"sensors": {"motion": ROOM["sensors"]["motion"] | {"hold": "50m"}}}
    bench = Bench(plan(short, stale_after="3h", publish={"min_change": min_change}))
    (told,) = bench.send("in/e", {"motion": False})
    looks = 0
    for second in range(T0 + 5, T0 + 4 * 3600, 10):
        looks += len(bench.filter.publications.due(second * 1e6))
        told = [told, *bench.tick(second)][-1]
        truth = bench.look("e", second)
        assert told["state"] == truth["state"]
        assert shares(told) == pytest.approx(shares(truth), abs=min_change + 3e-6)
    assert looks < 4 * 360 - 200
    assert bench.states == ["empty", "unknown"]


def test_offline_ends_the_hold_and_says_unknown():
    bench = Bench(plan(ROOM, AVAILABLE))
    assert bench.send("in/stranger/up", b"offline") == []
    bench.send("in/e", {"motion": True})
    bench.send("in/e/up", {"state": "offline"}, T0 + 5)
    assert shares(bench.look("e", T0 + 40_000)) == [0.9, 0.1]
    bench.send("in/e/up", b"Online", T0 + 6)
    assert bench.states == ["occupied", "unknown", "occupied"]


def test_a_sensor_that_only_says_missing_goes_stale():
    bench = Bench(plan(UMBRELLA, stale_after="1m"))
    bench.send("in/e", {"umbrella": True})
    assert bench.send("in/e", {"umbrella": "nan"}, T0 + 61)[0]["state"] == "unknown"


def test_min_change_holds_back_small_moves_but_not_get():
    bench = Bench(plan(publish={"min_change": 0.05}))
    beliefs = bench.send_all([("in/e", {"umbrella": True}, False)] * 5)
    assert [belief["step"] for belief in beliefs] == [1, 2]
    assert bench.send("streamfilter/f/e/get", b"")[0]["step"] == 5


def test_commands_act_in_order_within_a_batch():
    bench = Bench(plan(inputs=[{"topic": "in/{entity#}"}]))
    reading, reset = ("in/a/b", {"umbrella": True}, False), "streamfilter/f/a%2Fb/reset"
    beliefs = bench.send_all([reading, (reset, b"", True), reading, (reset, b"", False), reading])
    assert [belief["step"] for belief in beliefs] == [1, 2, 1]
    assert bench.states == ["rain", "", "rain"]


def test_a_late_reading_does_not_take_the_state_backwards():
    bench = Bench(plan(ROOM, [{"topic": "in/{entity}", "time": "t"}]))
    bench.send_all([("in/e", {"t": T0 + t, "motion": t < 20}, False) for t in (0, 20)], T0 + 20)
    bench.tick(T0 + 1000)
    bench.send("in/e", {"t": T0 + 10, "motion": True}, T0 + 1001)
    bench.tick(T0 + 1001)
    assert bench.states == ["occupied", "empty"]


def test_reach_counts_a_visit_shorter_than_a_step_and_ranks_entities():
    model = {
        "states": ["ok", "trip"],
        "step": "1h",
        "dwell": ["10h", "1s"],
        "sensors": {"seen": {"type": "state"}},
    }
    bench = Bench(plan(model, predict=["90m"], reach=["trip"]))
    fine, tripped = bench.send_all(
        [("in/a", {"seen": "ok"}, False), ("in/b", {"seen": "trip"}, False)]
    )
    assert fine["reach"]["90m"]["trip"] == pytest.approx(1 - np.exp(-0.15), abs=1e-6)
    assert fine["predictions"]["90m"]["trip"] < 1e-4
    assert tripped["reach"] == {"90m": {"trip": 1}}
    overview = bench.filter.overview
    assert overview.foremost(overview.seen(), 1).tolist() == [bench.engine.entities.rows["b"]]


@pytest.mark.parametrize("retain", [False, True])
def test_a_restart_publishes_a_belief_only_where_one_is_retained(retain):
    first = Bench(plan(ROOM, publish={"retain": retain}))
    first.send("in/e", {"motion": True})
    restarted = Bench(first.filter.plan, first.engine)
    assert (len(restarted.tick(T0 + 3600)), restarted.states) == (retain, ["occupied"])
