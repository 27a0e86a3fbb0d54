"""Against Home Assistant's real core."""

import json
import signal
import subprocess
import time

from tests.support.brokers import installed
from tests.support.processes import ROOT, Process
from tests.test_docs import TEXT, blocks

WASHER = {
    "states": ["idle", "washing"],
    "step": "200ms",
    "dwell": ["1h", "10m"],
    "sensors": {"on": {"type": "boolean", "p": [0.00001, 0.9], "hold": "1h"}},
}
KITCHEN = "streamfilter_dishwasher_kitchen"


def settings(broker, **changes):
    entry = {"model": WASHER, "inputs": [{"topic": "in/{entity}"}], "until": ["idle"]}
    return {
        "broker": broker.url,
        "filters": {"dishwasher": entry | {"homeassistant": True} | changes},
    }


def test_a_devices_whole_life(broker, client, launch, stack, tmp_path):
    python, states = installed("homeassistant", "bin/python"), tmp_path / "states.json"
    (automation,) = [block for block in blocks(TEXT["guides"], "text") if "triggers:" in block]
    (tmp_path / "automation.yaml").write_text(automation)
    (tmp_path / "configuration.yaml").write_text("{}")
    script = ROOT / "tests/support/home_assistant_core.py"
    command = [python, "-P", script, broker.port, tmp_path, tmp_path / "automation.yaml"]
    core = stack.enter_context(Process(command, tmp_path / "core.log", stdin=subprocess.PIPE))
    daemon = launch(settings(broker))
    core.wait_until(states.exists, 120)

    def shown():
        return json.loads(states.read_text())

    def expect(platform, name, value):
        core.wait_until(lambda: shown().get(f"{platform}.{KITCHEN}_{name}") == value)

    for room in ("kitchen", "кухня", "спальня"):
        client.send(f"in/{room}", {"on": False})
    expect("sensor", "state", "idle")
    expect("binary_sensor", "running", "off")
    expect("sensor", "idle_probability", "100.0")
    core.wait_until(lambda: sum(name.endswith("_state") for name in shown()) == 3)

    core.process.stdin.write(
        json.dumps(
            [
                "select",
                "select_option",
                {"entity_id": f"select.{KITCHEN}_correction", "option": "washing"},
            ]
        ).encode()
        + b"\n"
    )
    client.send("in/kitchen", {"on": None})
    core.process.stdin.flush()
    expect("binary_sensor", "running", "on")
    client.send("in/kitchen", {"on": True})
    core.wait_until(lambda: shown()[f"sensor.{KITCHEN}_idle_at"].startswith("20"))

    for is_on in (False, None):  # a restart in the load, and one after it
        daemon.stop()
        expect("sensor", "state", "unavailable")
        client.send("in/kitchen", {"on": False} if is_on is False else {})
        daemon.start()
        expect("sensor", "state", "idle")
        time.sleep(1)
        assert shown()["notified"] == [{"message": "The dishes are done."}]

    daemon.configure(settings(broker, model=WASHER | {"states": ["idle", "cleaning"]}))
    daemon.process.send_signal(signal.SIGHUP)
    expect("sensor", "cleaning_probability", "0.0")
    expect("sensor", "washing_probability", None)
    daemon.configure(settings(broker, model=WASHER | {"states": ["None", "cleaning"]}, until=[]))
    daemon.process.send_signal(signal.SIGHUP)
    expect("sensor", "state", "none")
    client.send("streamfilter/dishwasher/kitchen/reset")
    core.wait_until(lambda: not any(KITCHEN in name for name in shown()))
    assert "mqtt" not in core.log.lower()
