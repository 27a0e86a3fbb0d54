import json
import re
from datetime import UTC, datetime

import jinja2
import pytest

from tests.support.models import T0, UMBRELLA, Bench, plan

INPUTS = [{"topic": "in/{entity#}"}]


def announced(bench):
    return [(t, p) for t, p in bench.retained if t.startswith("homeassistant/")]


def test_the_templates_read_what_is_published():
    states = ["it's {{ wet }}", 'dry "ish"']
    bench = Bench(plan(UMBRELLA | {"states": states}, INPUTS, homeassistant=True))
    (belief,) = bench.send("in/box room", {"umbrella": True})
    ((topic, payload),) = announced(bench)
    assert re.fullmatch("homeassistant/device/[a-zA-Z0-9_-]+/config", topic)
    state, _, _, *chances = json.loads(payload)["components"].values()
    assert (state["state_topic"], state["options"]) == ("streamfilter/f/box room/state", states)
    render = jinja2.Template(state["value_template"]).render
    assert [render(value=value) for value in (states[0], "unknown")] == [states[0], "None"]
    assert [jinja2.Template(c["value_template"]).render(value_json=belief) for c in chances] == [
        "81.8",
        "18.2",
    ]


def test_the_time_of_finishing_holds_still():
    moves = {"first": {"second": 1}, "second": {"done": 1}, "done": {"done": 1}}
    model = {"states": list(moves), "initial": {"first": 1}, "transitions": moves, "step": "5m"}
    bench = Bench(plan(model, INPUTS, homeassistant=True, until=["done"]))
    start = T0 // 300 * 300 + 300
    beliefs = [bench.send("in/a", {}, start + later)[0] for later in range(0, 600, 50)]
    components = json.loads(announced(bench)[0][1])["components"]
    template = jinja2.Template(components["until_done"]["value_template"])
    template.globals["as_datetime"] = lambda seconds: datetime.fromtimestamp(seconds, UTC)
    shown = {template.render(value_json=belief) for belief in beliefs}
    assert shown == {datetime.fromtimestamp(start + 600, UTC).isoformat()}


def test_names_that_look_alike_stay_apart():
    bench = Bench(plan(inputs=INPUTS, homeassistant=True))
    bench.send_all([(f"in/box{mark}room", {"umbrella": True}, False) for mark in " /_"])
    assert len(dict(announced(bench))) == 3


def test_birth_announces_again_and_reset_removes():
    bench = Bench(plan(inputs=INPUTS, homeassistant=True))
    bench.send_all([("in/e", {"umbrella": True}, False)] * 2)
    bench.send("homeassistant/status", b"online")
    assert len(bench.tick(2e9)) == 1
    bench.send("streamfilter/f/e/reset", b"")
    assert [bool(payload) for _, payload in announced(bench)] == [True, True, False]
    assert set(dict(bench.retained).values()) == {b""}


def test_its_own_sensors_are_not_read_back_from_statestream():
    bench = Bench(
        plan(inputs=[{"topic": "ha/+/{entity}/state", "sensor": "umbrella"}], homeassistant=True)
    )
    bench.send("ha/sensor/hall/state", b"on")
    own = json.loads(announced(bench)[0][1])["components"]["state"]["default_entity_id"]
    assert bench.send(f"ha/{own.replace('.', '/')}/state", b"on") == []


@pytest.mark.parametrize(
    ("states", "expected"),
    [
        (["empty", "occupied"], [("occupancy", "occupied", "empty")]),
        (["washing", "idle"], [("running", "washing", "idle")]),
        (["rain", "dry"], []),
    ],
)
def test_a_binary_sensor_where_that_is_natural(states, expected):
    bench = Bench(plan(UMBRELLA | {"states": states}, INPUTS, homeassistant=True))
    bench.send("in/e", {"umbrella": True})
    components = json.loads(announced(bench)[0][1])["components"].values()
    binary = [each for each in components if each["platform"] == "binary_sensor"]
    assert [(c["device_class"], c["payload_on"], c["payload_off"]) for c in binary] == expected
