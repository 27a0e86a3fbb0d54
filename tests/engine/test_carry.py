import itertools

import pytest

from streamfilter.engine.carry import carry_over
from tests.support.models import ROOM, T0, UMBRELLA, Bench, plan, shares

STAMPED = [{"topic": "in/{entity}", "time": "t"}]


def carried(bench, new_plan):
    engine, losses = carry_over(bench.engine.entities, new_plan.model, new_plan.settings)
    return Bench(new_plan, engine), losses


def test_beliefs_follow_state_names():
    old = Bench(plan())
    old.send_all([("in/e", {"umbrella": True}, False)] * 2)
    model = {"states": ["snow", "dry", "rain"], "transitions": [[1, 0, 0], [0, 1, 0], [0, 0, 1]]}
    new, losses = carried(old, plan(model))
    belief = new.look("e", T0)
    assert (belief["step"], belief["state"], shares(belief)) == (2, "rain", [0, 0.116643, 0.883357])
    assert len(losses) == 1 and "umbrella" in losses[0]


def test_a_renamed_state_keeps_its_belief():
    old = Bench(plan())
    old.send("in/e", {"umbrella": True})
    new, losses = carried(old, plan(UMBRELLA | {"states": ["wet", "dry"]}))
    belief = new.look("e", T0)
    assert (belief["state"], belief["belief"]["wet"], losses) == ("wet", 0.818182, [])


@pytest.mark.parametrize(
    ("states", "next_state"),
    [
        (["idle", "rinse", "spin"], "rinse"),
        (["off", "running"], "running"),
        (["idle", "fault"], "fault"),
    ],
)
def test_an_entity_whose_state_is_gone_is_unknown_until_heard(states, next_state):
    def machine(names):
        chances = [0.001] + [0.9 / i for i in range(1, len(names))]
        sensors = {"on": {"type": "boolean", "p": chances, "hold": "1h"}}
        model = {"states": names, "step": "1m", "dwell": ["1h"] * len(names), "sensors": sensors}
        return plan(model, switch_at=0.95, switch_after="5m")

    old = Bench(machine(["idle", "washing", "fault"]))
    old.send("in/e", {"on": True})
    old.send("in/e", {"on": True}, T0 + 600)
    new, losses = carried(old, machine(states))
    new.tick(T0 + 601)
    new.send("in/e", {"on": True}, T0 + 660)
    assert (old.states, new.states) == (["washing"], ["unknown", next_state])
    assert any("'washing'" in loss for loss in losses)


def test_a_held_word_keeps_its_meaning_among_other_words():
    def television(**chances):
        even = dict.fromkeys(chances, 1 / len(chances))
        return with_motion(type="categorical", p=[even, chances], hold="1h")

    old, fresh = Bench(television(off=0.1, on=0.9)), Bench(television(mute=0.1, on=0.8, off=0.1))
    for bench in (old, fresh):
        bench.send("in/e", {"motion": "on"})
    assert carried(old, fresh.filter.plan)[0].look("e", T0 + 60) == fresh.look("e", T0 + 60)


def test_holds_and_late_readings_survive_a_new_sensor():
    extra = {"noise": {"type": "gaussian", "mean": [0, 1], "sd": [1, 1]}}
    wider = plan(ROOM | {"sensors": extra | ROOM["sensors"]}, STAMPED)
    old, unbroken = Bench(plan(ROOM, STAMPED)), Bench(wider)
    for bench in (old, unbroken):
        bench.send_all(
            [("in/e", {"t": T0 + t, "motion": t < 200}, False) for t in (0, 150, 220)], T0 + 220
        )
    new, losses = carried(old, wider)
    late = ("in/e", {"t": T0 + 170, "noise": 0}, T0 + 221)
    assert (new.send(*late), losses) == (unbroken.send(*late), [])
    assert new.look("e", T0 + 300) == unbroken.look("e", T0 + 300)


UNTIMED_ROOM = UMBRELLA | {
    "states": ROOM["states"],
    "sensors": {"motion": {"type": "boolean", "p": [0.001, 0.2]}},
}
SHAPES = [
    (model, inputs, lag)
    for model in (ROOM, ROOM | {"step": "1m"}, UNTIMED_ROOM)
    for inputs, lag in ((STAMPED, 0), ([{"topic": "in/{entity}"}], 3))
]


@pytest.mark.parametrize(("before", "after"), list(itertools.permutations(SHAPES, 2)))
def test_any_change_of_shape_keeps_what_is_believed(before, after):
    old = Bench(plan(before[0], before[1], lag=before[2]))
    old.send("in/e", {"t": T0, "motion": True})
    old.send("in/gone", {"t": T0, "motion": True})
    old.send("streamfilter/f/gone/reset", b"")
    new, _ = carried(old, plan(after[0], after[1], lag=after[2]))
    assert list(new.engine.entities.rows) == ["e"]
    assert new.look("e", T0)["belief"]["occupied"] > 0.94
    for t in (2, 1):
        (belief,) = new.send("in/e", {"t": T0 + t, "motion": None}, T0 + 2)
        assert belief["state"] == "occupied"
        assert sum(shares(belief.get("smoothed", belief))) == pytest.approx(1, abs=1e-5)


def with_motion(**spec):
    return plan(ROOM | {"sensors": {"motion": spec}}, stale_after="never")


@pytest.mark.parametrize(
    ("before", "after"), [(None, "1h"), ("1m", "forever"), ("1h", "1m"), ("forever", "1m")]
)
def test_a_new_hold_applies_to_the_latest_value(before, after):
    old, fresh = (
        Bench(with_motion(type="boolean", p=[0.001, 0.2], hold=hold)) for hold in (before, after)
    )
    for bench in (old, fresh):
        bench.send("in/e", {"motion": True})
    assert carried(old, fresh.filter.plan)[0].look("e", T0 + 600) == fresh.look("e", T0 + 600)


def test_a_held_value_that_the_new_type_cannot_have_is_dropped():
    old = Bench(with_motion(type="gaussian", mean=[0, 1], sd=[9, 9], hold="1h"))
    old.send("in/e", {"motion": -5})
    new, losses = carried(old, with_motion(type="poisson", rate=[1, 2], hold="1h"))
    assert (new.look("e", T0 + 60)["surprise"], len(losses)) == (0, 1)
