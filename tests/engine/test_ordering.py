import numpy as np
import pytest

from streamfilter.engine.screening import MAX_PENDING
from streamfilter.engine.snapshot import restore, take_snapshot
from tests.support.models import ROOM, T0, UMBRELLA, Bench, plan, preset

STAMPED = [{"topic": "in/{entity}", "time": "t"}]


def feed(model, stamps, at=T0 + 1000):
    bench = Bench(plan(model, STAMPED))
    beliefs = bench.send_all(
        [("in/e", {"t": t, "motion": 1, "umbrella": 1}, False) for t in stamps], at
    )
    return beliefs[-1], bench.problems


@pytest.mark.parametrize("model", [ROOM, UMBRELLA])
@pytest.mark.parametrize(("position", "stamp"), [(0, 12), *((i, T0 + 10**9) for i in (0, 1, 3))])
def test_an_unset_or_wild_clock_costs_only_its_reading(model, position, stamp):
    good = [T0, T0 + 30, T0 + 60]
    assert feed(model, [*good[:position], stamp, *good[position:]])[0] == feed(model, good)[0]


def test_the_limits_of_late_and_future():
    assert feed(UMBRELLA, [T0, T0 - 120, T0 + 1300])[1] == []
    assert feed(UMBRELLA, [T0, T0 - 120.001, T0 + 1300.001])[1] == ["late", "future"]


def test_a_clock_ahead_does_not_make_right_ones_late():
    assert feed(UMBRELLA, [T0 + 290, T0 - 100], at=T0)[1] == []


def test_a_very_busy_entity_keeps_a_bounded_queue():
    stamps = [T0 + i / 1000 for i in range(2 * MAX_PENDING)]
    belief, problems = feed(UMBRELLA, [*stamps, stamps[-50] + 0.0005, stamps[10] + 0.0005])
    assert (belief["step"], problems) == (2 * MAX_PENDING + 1, ["late"])


def test_arrival_never_goes_back():
    bench = Bench(plan(ROOM))
    bench.send("in/e", {"motion": True}, T0 + 100)
    assert bench.send("in/e", {"motion": False}, T0)[0]["time"] == T0 + 100


def test_retained_counts_only_when_held_and_different():
    bench = Bench(plan(ROOM))
    counted = [
        len(bench.send("in/e", {"motion": value}, retained=True)) for value in (True, True, False)
    ]
    assert counted == [1, 0, 1]


def test_a_message_that_does_not_count_creates_no_entity():
    bench = Bench(plan(UMBRELLA, STAMPED, max_entities=1))
    bench.send("in/old", {"t": T0, "umbrella": True}, retained=True)
    bench.send("in/wild", {"t": T0 + 10**6, "umbrella": True})
    bench.send("in/empty", {"t": T0})
    for name in ("first", "second"):
        bench.send(f"in/{name}", {"t": T0, "umbrella": True})
    assert list(bench.engine.entities.rows) == ["first"]
    assert bench.problems == ["future", "max_entities"]


def test_stamps_that_only_go_back_are_bounded_too():
    belief, problems = feed(UMBRELLA, [T0 - i / 1000 for i in range(MAX_PENDING + 5)])
    assert (belief["step"], problems) == (MAX_PENDING, ["late"] * 5)


def test_the_zero_time_of_other_languages_is_no_stamp():
    assert feed(ROOM, ["0001-01-01T00:00:00Z", T0])[1] == ["time"]


@pytest.mark.parametrize(
    "unstamped", [[("bare/e", None)], [("up/e", b"offline"), ("up/e", b"online")]]
)
def test_an_unstamped_message_in_a_backlog_costs_no_stamped_reading(unstamped):
    sensors = ROOM["sensors"] | {"door": {"type": "boolean", "p": [0.1, 0.2]}}
    inputs = [
        *STAMPED,
        {"topic": "bare/{entity}", "sensor": "door"},
        {"topic": "up/{entity}", "availability": "motion"},
    ]
    ends = []
    for outage_until in (0, T0 + 600):
        bench = Bench(plan(ROOM | {"sensors": sensors}, inputs))
        bench.send("in/e", {"t": T0, "motion": False}, T0)
        for topic, payload in unstamped:
            bench.send(topic, payload, max(T0 + 50, outage_until))
        for time in (T0 + 50, T0 + 300, T0 + 600):
            bench.send("in/e", {"t": time, "motion": True}, max(time, outage_until))
        ends.append((bench.look("e", T0 + 2000), bench.problems))
    assert ends[0] == ends[1]
    assert ends[0][0]["state"] == "occupied"


def test_different_things_under_one_stamp_are_each_counted():
    tags = {"type": "poisson", "rate": [0.1, 3], "reduce": "count"}
    bench = Bench(plan(ROOM | {"sensors": {"tag": tags}}, STAMPED))
    seen = ["alice", "bob", "carol", "alice", "BOB"]
    assert len(bench.send_all([("in/e", {"t": T0, "tag": name}, False) for name in seen])) == 3
    assert bench.engine.entities.arrays["holds"]["reduced"][0, 0, 0] == 3


@pytest.mark.parametrize("size", [1, 2, 3])
def test_who_gets_the_last_place_does_not_depend_on_batches(size):
    bench = Bench(plan(UMBRELLA, STAMPED, max_entities=1))
    stamps = {"wild": T0 + 10**6, "good": T0, "extra": T0}
    messages = [(f"in/{name}", {"t": t, "umbrella": True}, False) for name, t in stamps.items()]
    for start in range(0, 3, size):
        bench.send_all(messages[start : start + size])
    assert (list(bench.engine.entities.rows), bench.problems) == (
        ["good"],
        ["future", "max_entities"],
    )


def test_with_a_step_a_missing_value_creates_no_entity():
    bench = Bench(preset("occupancy"))
    bench.send("zigbee2mqtt/hall/get", {"occupancy": ""})
    bench.send("zigbee2mqtt/hall/set", {"occupancy": "toggle"})
    assert (bench.retained, len(bench.engine.entities)) == ([], 0)


def test_a_reset_clears_the_topics_of_an_entity_that_is_not_known():
    bench = Bench(plan(homeassistant=True))
    bench.send("streamfilter/f/hall/reset", b"")
    assert dict(bench.retained).keys() > {"streamfilter/f/hall/state", "streamfilter/f/hall/belief"}
    assert set(dict(bench.retained).values()) == {b""}


@pytest.mark.parametrize("model", [ROOM, UMBRELLA])
@pytest.mark.parametrize("lag", [0, 3])
def test_a_long_queue_with_readings_of_every_lateness_ends_as_if_in_order(model, lag):
    random = np.random.default_rng(0)
    stamps = T0 + 0.7 * np.arange(3000)
    sent = [
        ("in/e", {"t": t, "motion": x, "umbrella": x}, False)
        for t, x in zip(stamps.tolist(), (random.random(3000) < 0.3).tolist(), strict=True)
    ]
    arrivals = stamps + random.choice([0, 2, 30, 100], 3000, p=[0.5, 0.4, 0.09, 0.01])
    shuffled, in_order = (Bench(plan(model, STAMPED, lag=lag)) for _ in range(2))
    for end in range(100, 3001, 100):
        part = sorted(range(end - 100, end), key=arrivals.__getitem__)
        found = shuffled.send_all([sent[i] for i in part], T0 + 3000)[-1]
        assert found == in_order.send_all(sent[end - 100 : end], T0 + 3000)[-1]


def test_a_late_reading_after_a_restart_into_a_smaller_pool():
    before, after = (Bench(plan(UMBRELLA, STAMPED)) for _ in range(2))
    before.send_all([(f"in/{i}", {"t": T0, "umbrella": 1}, False) for i in range(3000)], T0 + 99)
    before.send_all(
        [("in/e", {"t": T0 + t, "umbrella": t < 4}, False) for t in (*range(9), 7.5)], T0 + 99
    )
    source, target = before.engine.entities, after.engine.entities
    snapshot = take_snapshot(source, np.array([source.rows["e"]]), whole=True)
    restore(target, np.array([target.add("e")]), snapshot)
    assert target.used("queues")["trailing"].max() > len(target.pool.events)
    late = {"t": T0 + 7.7, "umbrella": 1}
    assert after.send("in/e", late, T0 + 99) == before.send("in/e", late, T0 + 99)


@pytest.mark.parametrize(
    "step", [{"step": "1s", "dwell": ["3h", "1h"]}, {"transitions": [[0.9, 0.1], [0.1, 0.9]]}]
)
def test_readings_from_before_a_correction_do_not_undo_it(step):
    power = {"type": "gaussian", "mean": [0, 10], "sd": [5, 5]}
    model = {"states": ["idle", "washing"], "sensors": {"power": power}} | step
    first, *rest = [("in/e", {"power": 0, "t": T0 + second}, False) for second in range(12)]
    correction = ("streamfilter/f/e/set", b"washing", False)
    prompt, late = (Bench(plan(model, [{"topic": "in/{entity}", "time": "t"}])) for _ in "ab")
    for bench, order in ((prompt, [*rest, correction]), (late, [correction, *rest])):
        bench.send_all([first], T0)
        for message in order:
            is_prompt = bench is prompt and message is not correction
            bench.send_all([message], message[1]["t"] if is_prompt else T0 + 12)
    assert late.look("e", T0 + 13) == prompt.look("e", T0 + 13)
    assert (late.look("e", T0 + 13)["state"], late.look("e", T0 + 13)["since"]) == (
        "washing",
        T0 + 12,
    )


def test_a_correction_does_not_keep_offline_after_the_reading_that_followed_it():
    inputs = [
        {"topic": "in/{entity}", "time": "t"},
        {"topic": "up/{entity}", "availability": ["motion"]},
    ]
    bench = Bench(plan(ROOM, inputs))
    bench.send("in/e", {"motion": False, "t": T0})
    bench.send("up/e", b"offline", T0 + 100)
    bench.send("streamfilter/f/e/set", b"occupied", T0 + 102)
    bench.send("in/e", {"motion": True, "t": T0 + 98}, T0 + 105)
    assert bench.look("e", T0 + 3000)["belief"]["occupied"] > 0.99


def test_a_sensor_that_was_never_heard_does_not_keep_a_room_known():
    model = ROOM | {"sensors": dict.fromkeys(["motion", "radar"], ROOM["sensors"]["motion"])}
    inputs = [{"topic": "in/{entity}"}, {"topic": "up/{entity}", "availability": ["motion"]}]
    bench = Bench(plan(model, inputs))
    for entity, reading in (("bare", {"motion": True}), ("both", {"motion": True, "radar": True})):
        bench.send(f"in/{entity}", reading)
        bench.send(f"up/{entity}", b"offline", T0 + 1)
    bench.send("in/bare", {"radar": None}, T0 + 1)
    assert [bench.look(name, T0 + 2)["state"] for name in ("bare", "both")] == [
        "unknown",
        "occupied",
    ]
