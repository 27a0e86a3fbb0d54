"""Outages, with the presets as they are shipped."""

import pytest

from streamfilter.config import load_config
from tests.support.models import ROOM, T0, Bench, plan, preset, shares
from tests.support.processes import ROOT

HOUR = 3600
HALL = "zigbee2mqtt/hall"


def power(watts):
    return "tele/plug/SENSOR", {"ENERGY": {"Power": watts}}, False


def wait(bench, start, end):
    for second in range(int(start), int(end), 10):
        bench.tick(second)


def washing(qos):
    """Its last reading, at T0, is of a pause."""
    bench = Bench(preset("washer"))
    for minute in range(-20, 1):
        bench.send_all([power(500 if minute else 1)], T0 + 60 * minute, qos)
    return bench


@pytest.mark.parametrize("qos", [0, 1])
@pytest.mark.parametrize("heard_for", [5, 59, 130, 200, 290])
def test_a_pause_before_an_outage_is_no_finish(qos, heard_for):
    bench, back = washing(qos), T0 + heard_for + 600
    wait(bench, T0, T0 + heard_for)
    bench.outage(T0 + heard_for, back, [power(500)] * 10 * qos)
    wait(bench, back, back + 290)
    bench.send_all([power(500)], back + 290, qos)
    wait(bench, back + 290, back + 900)
    assert bench.changes == ["washing"]


def test_a_plug_that_goes_offline_in_a_pause_does_not_finish():
    bench = washing(0)
    bench.send("tele/plug/LWT", b"Offline", T0 + 200)
    bench.send("tele/plug/LWT", b"Online", T0 + 900)
    bench.send_all([power(500)], T0 + 910)
    wait(bench, T0 + 910, T0 + 1500)
    assert bench.changes == ["washing", "unknown", "washing"]


def test_a_load_that_ends_in_an_outage_finishes_once_that_is_heard():
    bench = washing(1)
    bench.outage(T0 + 10, T0 + 600, [power(500), power(0)])
    assert bench.changes == ["washing"]
    for second in range(660, 1200, 60):
        bench.send_all([power(0)], T0 + second)
    assert bench.changes == ["washing", "idle"]


@pytest.mark.parametrize(
    ("qos", "kept", "state"), [(0, True, "empty"), (1, False, "empty"), (1, True, "occupied")]
)
def test_a_hold_outlives_a_gap_only_if_no_change_can_have_been_missed(qos, kept, state):
    bench = Bench(preset("occupancy"))
    bench.send(HALL, {"occupancy": True}, qos=qos)
    bench.outage(T0 + 30, T0 + 60, kept=kept)
    assert bench.look("hall", T0 + 2 * HOUR)["state"] == state


def test_a_cut_hold_is_silence_from_where_the_gap_began():
    cut, ended = Bench(preset("occupancy")), Bench(preset("occupancy"))
    for bench in (cut, ended):
        bench.send(HALL, {"occupancy": True}, qos=0)
    cut.outage(T0 + 35, T0 + 900)
    ended.send(HALL, {"occupancy": None}, T0 + 35)
    assert cut.look("hall", T0 + 1000) == ended.look("hall", T0 + 1000)


def test_a_wait_is_served_in_a_gap_by_the_state_that_silence_leads_to():
    bench = Bench(plan(ROOM, switch_after={"empty": "5m"}))
    bench.send("in/e", {"motion": True}, qos=0)
    bench.outage(T0 + 30, T0 + 60)
    assert bench.look("e", T0 + HOUR)["state"] == "empty"


def test_a_retained_value_mends_its_hold_but_does_not_lengthen_it():
    bench = Bench(preset("occupancy"))
    bench.send(HALL, {"occupancy": True}, qos=0)
    bench.outage(T0 + 30, T0 + 20 * HOUR, [(HALL, {"occupancy": True}, True)])
    assert bench.look("hall", T0 + 24 * HOUR)["state"] == "occupied"
    assert bench.look("hall", T0 + 30 * HOUR)["belief"]["occupied"] < 0.2


def test_what_came_and_went_in_an_outage_does_not_happen_now():
    bench = Bench(preset("occupancy"))
    bench.send(HALL, {"occupancy": False})
    visits = [
        (f"zigbee2mqtt/{room}", {"occupancy": seen}, False)
        for room in ("hall", "new")
        for seen in (True, False)
    ]
    bench.outage(T0 + 600, T0 + 3 * HOUR, visits)
    wait(bench, T0 + 3 * HOUR, T0 + 4 * HOUR)
    assert (bench.changes, len(bench.engine.entities)) == (["empty"], 2)


def test_a_door_that_moved_in_an_outage_did_not_move_now():
    door = {"type": "boolean", "p": [0.0001, 0.1], "hold": "25h", "reduce": "changed"}
    bench = Bench(plan(ROOM | {"sensors": {"door": door}}))
    bench.send("in/e", {"door": True}, qos=0)
    bench.outage(T0 + 600, T0 + 3 * HOUR, [("in/e", {"door": False}, True)])
    wait(bench, T0 + 3 * HOUR, T0 + 4 * HOUR)
    assert bench.changes == ["empty"]


def test_stamped_input_that_the_broker_kept_gives_the_uninterrupted_result():
    stamped = plan(ROOM, [{"topic": "in/{entity}", "time": "t"}])
    unbroken, broken = Bench(stamped), Bench(stamped)
    readings = [("in/e", {"t": T0 + t, "motion": t % 200 == 0}, False) for t in range(0, 700, 100)]
    for message in readings:
        unbroken.send_all([message], message[1]["t"] + 2)
    broken.send_all(readings[:1], T0 + 2)
    broken.outage(T0 + 50, T0 + 900, readings[1:])
    assert broken.look("e", T0 + 1000) == unbroken.look("e", T0 + 1000)


def test_nothing_is_published_or_held_until_the_backlog_is_in():
    bench = washing(1)
    bench.pipeline.lose_hearing((T0 + 10) * 1e6)
    assert (bench.tick(T0 + 900), bench.states) == ([], ["washing"])
    assert bench.look("plug", T0 + 900)["state"] == "washing"


@pytest.mark.parametrize("payload", [b"standby", b"\xff", b'{"broken'])
def test_a_value_that_cannot_be_read_ends_the_hold(payload):
    chances = [{"off": 0.9, "playing": 0.1}, {"off": 0.1, "playing": 0.9}]
    model = ROOM | {"sensors": {"tv": {"type": "categorical", "p": chances, "hold": "12h"}}}
    bench = Bench(plan(model, [{"topic": "in/{entity}", "sensor": "tv"}]))
    bench.send("in/e", b"playing")
    bench.send("in/e", payload, T0 + 60)
    assert (bench.problems, shares(bench.look("e", T0 + 10 * HOUR))) == (["value"], [0.9, 0.1])


@pytest.mark.parametrize("source", [{}, {"time": "t"}])
@pytest.mark.parametrize(("down_for", "state"), [(5, "occupied"), (450, "empty")])
def test_a_broker_that_kept_the_session_may_still_have_been_down(source, down_for, state):
    bench = Bench(plan(ROOM, [{"topic": "in/{entity}"} | source]))
    bench.send("in/e", {"t": T0, "motion": True})
    bench.outage(T0 + 10, T0 + 10 + down_for, broker_failed=True)
    assert bench.look("e", T0 + 3 * HOUR)["state"] == state


@pytest.mark.parametrize("name", ["washer", "dishwasher"])
def test_a_plug_that_returns_after_a_week_has_not_just_finished(name):
    bench = Bench(preset(name))
    for second in [*range(0, 3000, 10), *range(600_000, 604_000, 10)]:
        bench.send("tele/a/SENSOR", {"ENERGY": {"Power": 2000 * (second < 2950)}}, T0 + second)
        if second == 2990:
            bench.send("tele/a/LWT", b"Offline", T0 + second)
    assert bench.changes == ["washing", "unknown", "idle"]


@pytest.mark.parametrize("seconds", [12, 120])
def test_someone_who_is_shut_in_stays_through_a_brief_outage(seconds):
    bench = Bench(load_config(ROOT / "config/flat.yaml").plan("rooms"))
    door, motion = "zigbee2mqtt/Bathroom door", "zigbee2mqtt/Bathroom motion"
    bench.send(door, {"contact": False}, qos=0)
    bench.send(door, {"contact": True}, T0 + 10, qos=0)
    for at, is_moving in ((11, False), (200, True), (290, False)):
        bench.send(motion, {"occupancy": is_moving}, T0 + at, qos=0)
    retained = [(door, {"contact": True}, True), (motion, {"occupancy": False}, True)]
    bench.outage(T0 + 600, T0 + 600 + seconds, retained)
    assert bench.look("bathroom", T0 + 4000)["state"] == "occupied"
