"""Reading groups, signals and rules, and learning with them."""

import numpy as np
import pytest

from streamfilter import Model
from streamfilter.durations import SECOND, parse_duration
from streamfilter.errors import UserError
from streamfilter.hmm.model import Hmm
from tests.support.models import ROOM, T0, Bench, micros, plan
from tests.support.stores import Kept

DOORED = {
    "states": ["empty", "moving", "still"],
    "groups": {"occupied": ["moving", "still"]},
    "step": "10s",
    "dwell": {"empty": "10m", "occupied": "5m"},
    "next": {"empty": "moving", "moving": {"empty": 0.6, "still": 0.4}, "still": "moving"},
    "readings": {"door": {"type": "boolean", "hold": "1d"}, "wet": {"type": "number"}},
    "signals": {"swung": {"changed": "door"}, "rise": {"trend": "wet", "over": "5m"}},
    "sensors": {
        "motion": {"type": "boolean", "p": {"empty": 0.01, "moving": 0.9, "still": 0.2}},
        "rise": {"type": "gaussian", "mean": {"empty": 0, "occupied": 2}, "sd": [1, 1, 1]},
    },
    "when": [{"if": {"door": True}, "dwell": {"empty": "1h"}}],
}
SHUT = DOORED["when"][0]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"readings": DOORED["readings"] | {"lux": {"type": "number"}}}, "no signal or rule uses"),
        ({"when": [SHUT, {"if": {"door": True, "swung": True}}]}, "never match"),
        ({"when": [{"if": {"wet": {"above": 5, "below": 3}}}]}, "never match"),
        ({"when": [{"during": "07:00-07:00"}]}, "never match"),
        ({"when": [{"during": "7 to 9"}]}, "23:00-07:00"),
        ({"when": [{"days": ["sat", "snu"]}]}, "sun"),
        ({"when": [{"if": {"dor": True}}]}, "door"),
        ({"when": [{"if": {"door": {"above": 1}}}]}, "true or false"),
        ({"when": [{"dwell": {"empty": "1h"}}]}, "always match"),
        ({"groups": {"a": ["moving"], "occupied": ["moving", "still"]}}, "too"),
        ({"signals": DOORED["signals"] | {"up": {"rose": "wet"}}}, "needs true or false"),
        ({"signals": DOORED["signals"] | {"up": {"average": "wet"}}}, "needs `over`"),
        ({"signals": DOORED["signals"] | {"a": {"rate": "b"}, "b": {"rate": "a"}}}, "each other"),
        ({"timezone": "Europe/Pariss"}, "Paris"),
    ],
)
def test_mistakes_are_named(change, message):
    with pytest.raises(UserError, match=message):
        Model(DOORED | change)


def test_saving_and_loading_changes_nothing(tmp_path):
    model = Model(DOORED)
    model.save(tmp_path / "m.yaml")
    data = model.sample(500, seed=1)[1]
    assert model.states == ["empty", "occupied"]
    assert Model.load(tmp_path / "m.yaml").filter(data) == pytest.approx(model.filter(data))


def test_a_rules_own_dwell_and_a_signals_sensor_are_learned():
    states, data = Model(DOORED).sample(30_000, seed=2)
    rise = DOORED["sensors"]["rise"] | {"mean": [0, 0.5, 0.5]}
    start = {
        "sensors": DOORED["sensors"] | {"rise": rise},
        "when": [SHUT | {"dwell": {"empty": "9m"}}],
    }
    learned = Model(DOORED | start).fit(data | {"truth": states}, 30, label="truth").to_dict()
    (rule,) = learned["when"]
    assert list(rule["dwell"]) == ["empty"]
    is_empty, is_shut = np.array(states) == "empty", np.array(data["door"][1:])
    for moves, steps in ((rule, is_shut), (learned, ~is_shut)):
        counted = 10 / np.mean(~is_empty[1:][is_empty[:-1] & steps])
        assert parse_duration(moves["dwell"]["empty"]) / SECOND == pytest.approx(counted, rel=0.1)
    assert list(learned["sensors"]["rise"]["mean"].values()) == pytest.approx([0, 2, 2], abs=0.1)


@pytest.mark.parametrize(
    ("signal", "remembers"),
    [({"trend": "wet", "over": "10m"}, True), ({"spread": "wet", "over": "5m"}, False)],
)
def test_a_changed_model_keeps_the_memory_that_still_applies(tmp_path, signal, remembers):
    kept = Kept(tmp_path / "state.db", plan(DOORED))
    kept.bench.send("in/e", {"wet": 40}, T0)
    kept.bench.send("in/e", {"door": True}, T0 + 10)
    kept.commit(T0 + 10)
    kept.adopt(plan(DOORED | {"signals": {"rise": signal, "swung": {"changed": "door"}}}))
    kept.close()
    kept.bench.send("in/e", {"wet": 70, "door": False}, T0 + 20)
    evidence, columns = (
        kept.bench.engine.evidence(0, micros(T0 + 20))[0],
        kept.bench.engine.model.columns,
    )
    expected = 30 * np.exp(-20 / 600) if remembers else np.nan
    assert evidence[[columns["rise"], columns["swung"]]] == pytest.approx(
        [expected, 1], nan_ok=True
    )


def test_outputs_know_only_the_group():
    bench = Bench(plan(DOORED, predict=["1m"], reach=["occupied"], lag=2))
    (belief,) = bench.send("in/e", {"motion": True})
    assert list(belief["belief"]) == ["empty", "occupied"]
    assert "moving" not in str(belief) + str(bench.retained)


@pytest.mark.parametrize(
    ("names", "sensors", "channels"),
    [
        (["motion", "Damp"], ["motion", "rise"], ["motion", "damp", "door"]),
        (["motion"], ["motion"], ["motion", "door"]),
        (["rise"], ["rise"], ["damp", "door"]),
    ],
)
def test_choosing_sensors_keeps_what_is_worked_out_from_them(names, sensors, channels):
    document = ROOM | {
        "readings": {"damp": {"type": "number"}, "door": {"type": "boolean"}},
        "signals": {"rise": {"trend": "damp", "over": "5m"}},
        "sensors": ROOM["sensors"] | {"rise": {"type": "gaussian", "mean": [0, 1], "sd": [1, 1]}},
        "when": [{"if": {"door": True}, "dwell": {"empty": "1d"}}],
    }
    model = Hmm.from_document(document).with_only(names)
    assert ([sensor.name for sensor in model.sensors], list(model.channels)) == (sensors, channels)


@pytest.mark.parametrize(("span", "days"), [("tue-thu", "tue wed thu"), ("sat-mon", "sat sun mon")])
def test_days_may_be_a_range(span, days):
    rules = ({"days": each, "dwell": {"empty": "1d"}} for each in ([span], days.split()))
    first, second = (Hmm.from_document(ROOM | {"when": [rule]}).context.rules[0] for rule in rules)
    assert first.tests == second.tests
