"""One filter feeding another."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamfilter.errors import UserError
from streamfilter.messages.wiring import in_feeding_order
from tests.support.models import ROOM, T0, Bench, micros, plan

ROOMS = plan(ROOM | {"dwell": ["3h", "2m"]}, name="rooms", switch_at=0.7)
HOME = {
    "states": ["away", "home"],
    "step": "10s",
    "dwell": ["3h", "5m"],
    "sensors": {"someone": {"type": "boolean", "p": [0.00001, 0.1], "hold": "forever"}},
}
ANY = {"topic": "streamfilter/rooms/+/state", "any": "occupied", "entity": "flat"}


def home(source=ANY | {"sensor": "someone"}, model=HOME):
    return Bench(plan(model, [source]), feeders=[ROOMS])


def test_any_room_is_enough_and_the_last_to_empty_counts():
    bench = home()
    for at, room, motion in [(0, "a", 1), (5, "b", 1), (30, "a", 0), (3000, "b", 0)]:
        bench.send(f"in/{room}", {"motion": motion}, T0 + at)
    assert bench.changes == ["home"]
    bench.tick(T0 + 6000)
    assert bench.changes == ["home", "away"]


def test_an_entity_may_be_a_sensor():
    seen = {"type": "boolean", "p": [0.01, 0.9], "hold": "1d", "true_values": ["occupied"]}
    model = HOME | {"sensors": {"hall": seen | {"false_values": ["empty"]}}}
    bench = home({"topic": "streamfilter/rooms/{sensor}/state", "entity": "flat"}, model)
    bench.send("in/attic", {"motion": True})
    assert bench.states == []
    bench.send("in/hall", {"motion": True})
    assert bench.states == ["home"]


def test_a_belief_is_read_as_any_message_is():
    level = {"type": "gaussian", "mean": [0, 1], "sd": [0.3, 0.3]}
    source = {"topic": "streamfilter/rooms/{entity}/belief", "fields": {"p": "belief.occupied"}}
    bench = home(source, HOME | {"sensors": {"p": level}})
    (belief,) = bench.send("in/hall", {"motion": True})
    assert (belief["entity"], belief["state"]) == ("hall", "home")


def test_the_brokers_copy_is_not_read_as_well():
    bench = home()
    assert ANY["topic"] not in bench.pipeline.router.subscriptions
    bench.send("streamfilter/rooms/hall/state", b"occupied", retained=True)
    assert len(bench.engine.entities) == 0


moves = st.lists(
    st.tuples(
        st.sampled_from([3, 40, 200, 900]), st.sampled_from("ab"), st.booleans(), st.booleans()
    ),
    min_size=1,
    max_size=10,
)


@settings(max_examples=50)
@given(moves)
def test_the_timer_changes_nothing(moves):
    ticked, quiet, time = home(), home(), T0
    for wait, room, motion, ticks in moves:
        for tick in range(1, wait, 17) if ticks else ():
            ticked.tick(time + tick)
        time += wait
        for bench in (ticked, quiet):
            bench.send(f"in/{room}", {"motion": motion}, time)
    for bench in (ticked, quiet):
        bench.tick(time + 500)
    assert ticked.look("flat", time + 500) == quiet.look("flat", time + 500)


def test_a_room_that_empties_while_the_daemon_is_down_is_passed_on():
    bench = home()
    bench.send("in/hall", {"motion": True}, qos=0)
    bench.outage(T0 + 5, T0 + 4000)
    bench.tick(T0 + 6000)
    assert bench.changes[-1] == "away"


def test_a_room_that_is_reset_no_longer_counts():
    bench = home()
    bench.send("in/hall", {"motion": True})
    bench.send("in/attic", {"motion": False})
    bench.send("streamfilter/rooms/hall/reset", b"", T0 + 1)
    assert bench.engine.evidence(0, micros(T0 + 60))[0].tolist() == [0]


def test_a_cycle_is_refused():
    def fed_by(other, name):
        source = {"topic": f"streamfilter/{other}/{{entity}}/state", "sensor": "someone"}
        return plan(HOME, [source], name=name)

    with pytest.raises(UserError, match="feed"):
        in_feeding_order({"a": fed_by("b", "a"), "b": fed_by("a", "b")})


@pytest.mark.parametrize("ignored", "abc")
def test_an_ignored_room_hides_no_change_of_the_same_moment(ignored):
    bench = home(ANY | {"sensor": "someone", "ignore": [f"streamfilter/rooms/{ignored}/state"]})
    for at, motion in enumerate([True, False]):
        bench.send_all([(f"in/{room}", {"motion": motion}, False) for room in "abc"], T0 + at)
    bench.tick(T0 + 6000)
    assert bench.changes == ["home", "away"]


def test_a_flat_whose_rooms_are_all_unknown_is_unknown_until_one_is_heard():
    inputs = [{"topic": "in/{entity}"}, {"topic": "up/{entity}", "availability": ["motion"]}]
    rooms = plan(ROOM, inputs, name="rooms")
    bench = Bench(plan(HOME, [ANY | {"sensor": "someone"}]), feeders=[rooms])
    for at, topic, payload in [
        (0, "in/a", {"motion": True}),
        (1, "in/b", {"motion": True}),
        (20, "up/a", b"offline"),
        (30, "up/b", b"offline"),
        (9000, "streamfilter/rooms/a/reset", b""),
    ]:
        bench.send(topic, payload, T0 + at)
    assert (bench.changes, bench.look("flat", T0 + 9999)["since"]) == (["home", "unknown"], T0 + 30)
    bench.send("in/b", {"motion": True}, T0 + 10_000)
    assert bench.changes == ["home", "unknown", "home"]


def test_a_flat_that_is_reset_hears_again_of_a_room_that_has_not_changed():
    bench = home()
    bench.send("in/a", {"motion": True})
    bench.send("streamfilter/f/flat/reset", b"", T0 + 50)
    assert bench.states == ["home", "", "home"]


def test_a_flat_is_not_forgotten_while_a_room_is_known():
    bench = Bench(plan(HOME, [ANY | {"sensor": "someone"}], forget_after="1m"), feeders=[ROOMS])
    bench.send("in/a", {"motion": True})
    assert len(bench.filter.expired(micros(T0 + 600))) == 0
    bench.send("streamfilter/rooms/a/reset", b"", T0 + 600)
    assert len(bench.filter.expired(micros(T0 + 700))) == 1
