import csv
import json
import signal

import numpy as np
import pytest
from scipy import stats

from tests.support.models import ROOM, UMBRELLA, UMBRELLA_INPUT, config, shares
from tests.support.processes import ROOT, cli, eventually, json_lines, retained


def test_umbrella_and_the_chain(broker, client, launch, protocol):
    settings = config(broker.url, protocol, str(ROOT / "config/models/umbrella.yaml"))
    settings["filters"]["chain"] = {
        "model": str(ROOT / "config/models/weather.yaml"),
        "inputs": [{"topic": "sensors/{entity}/sky", "sensor": "sky"}],
        "predict": [1, 50],
    }
    daemon = launch(settings)
    for expected in (0.818, 0.883):
        client.send("sensors/guard/umbrella", "true")
        assert client.belief("f/guard")["belief"]["rain"] == pytest.approx(expected, abs=5e-4)
    client.send("sensors/town/sky", "rainy")
    ahead = client.belief("chain/town")["predictions"]
    assert (shares(ahead, "1"), shares(ahead, "50")) == ([0.5, 0.5], [0.833333, 0.166667])
    assert daemon.metric("belief", entity="guard", state="rain") == pytest.approx(
        0.883357, abs=1e-6
    )
    assert (daemon.metric("messages_total"), daemon.metric("broker_connected")) == (3, 1)
    assert daemon.api("/f/guard")["evidence"] == {
        "umbrella": {"value": True, "pull": {"rain": 0.818182, "dry": 0.181818}, "in_force": True}
    }
    assert (daemon.get("/healthz")[0], daemon.get("/api/f/nobody")[0]) == (200, 404)
    assert client.latest["streamfilter/status"] == "online"
    assert daemon.stop() == 0
    assert retained(broker.port) == {
        "streamfilter/f/guard/state": "rain",
        "streamfilter/chain/town/state": "rainy",
        "streamfilter/status": "offline",
    }


def test_the_office_agrees_with_a_reference_and_with_replay(broker, client, launch, protocol, data):
    path = data / "occupancy/datatest.txt"
    header, *rows = csv.reader(path.read_text().splitlines())
    sensors = {
        "Light": {"type": "gaussian", "mean": [30, 460], "sd": [200, 200]},
        "CO2": {"type": "gaussian", "mean": [490, 1040], "sd": [300, 400]},
    }
    moves = np.array([[0.99, 0.01], [0.02, 0.98]])
    model = {"states": ["empty", "occupied"], "transitions": moves.tolist(), "sensors": sensors}
    daemon = launch(
        config(broker.url, protocol, model, [{"topic": "office/{entity}"}], publish={"qos": 1})
    )
    prior, expected = np.array([0.5, 0.5]), []
    for row in rows:
        reading = dict(zip(header[1:], map(float, row[2:]), strict=True))
        client.send("office/one", reading, wait=False)
        joint = prior * np.prod(
            [stats.norm.pdf(reading[k], s["mean"], s["sd"]) for k, s in sensors.items()], axis=0
        )
        expected.append(joint / joint.sum())
        prior = expected[-1] @ moves
    live = [shares(client.belief("f/one")) for _ in rows]
    assert live == pytest.approx(np.array(expected), abs=1e-6)
    assert live == list(map(shares, json_lines(cli("replay", daemon.path, path).stdout)))


def test_bad_messages_are_counted_logged_once_and_change_nothing(broker, client, launch):
    daemon = launch(config(broker.url))
    for _ in range(50):
        client.send("sensors/guard/umbrella", "per\nhaps", wait=False)
    client.send("sensors/guard/umbrella", "true")
    assert client.belief("f/guard")["step"] == 1
    assert daemon.metric("rejected_total", reason="value") == 50
    (line,) = [line for line in daemon.log.splitlines() if "haps" in line]
    assert "sensors/guard/umbrella" in line


def test_overlapping_inputs_under_a_hash_feed_once_and_never_on_output(
    broker, client, launch, protocol
):
    inputs = [UMBRELLA_INPUT, {"topic": "#", "sensor": "umbrella", "entity": "all"}]
    daemon = launch(config(broker.url, protocol, inputs=inputs))
    for step in (1, 2):
        client.send("sensors/a/umbrella", "true")
        assert (client.belief("f/a")["step"], client.belief("f/all")["step"]) == (step, step)
    assert (daemon.metric("messages_total"), daemon.metric("rejected_total")) == (4, 0)


def test_the_timer_commands_and_forgetting(broker, client, launch):
    model = ROOM | {"step": "100ms", "dwell": ["1h", "1s"]}
    daemon = launch(
        config(
            broker.url, None, model, [{"topic": "in/{entity}"}], stale_after="3s", forget_after="5s"
        )
    )
    for name in ("a", "b"):
        client.send(f"in/{name}", {"motion": True})
        client.send(f"in/{name}", {"motion": False})
    client.send("streamfilter/f/b/reset")
    assert [client.state("f/a") for _ in range(4)] == ["occupied", "empty", "unknown", ""]
    assert (daemon.metric("belief"), daemon.metric("entities")) == (0, 0)
    assert retained(broker.port) == {"streamfilter/status": "online"}


def test_reloading(broker, client, launch):
    daemon = launch(config(broker.url))
    client.send("sensors/a/umbrella", "true")
    client.belief("f/a")
    daemon.configure(config(broker.url, predikt=[2]))
    daemon.process.send_signal(signal.SIGHUP)
    daemon.wait_for_log("did you mean 'predict'")
    daemon.configure(config(broker.url, model="~models/washer.yaml"))
    daemon.process.send_signal(signal.SIGHUP)
    daemon.wait_for_log("still running: " + f"{daemon.path}: filters.f.model: there is no file")
    client.send("sensors/a/umbrella", "true")
    assert client.belief("f/a")["step"] == 2

    flipped = UMBRELLA | {
        "states": ["dry", "rain"],
        "sensors": {"umbrella": {"type": "boolean", "p": [0.2, 0.9]}},
    }
    daemon.configure(config(broker.url, None, flipped, [{"topic": "moved/{entity}"}], predict=[2]))
    daemon.process.send_signal(signal.SIGHUP)
    daemon.wait_for_log("reloaded /")
    eventually(daemon.is_ready)
    client.send("moved/a", {"umbrella": True})
    belief = client.belief("f/a")
    assert (belief["step"], belief["belief"]["rain"], list(belief["predictions"])) == (
        3,
        0.894527,
        ["2"],
    )
    eventually(lambda: daemon.metric("backlog_messages") == 0)
    daemon.kill()
    assert daemon.start().api("/f/a")["belief"] == belief["belief"]


def test_home_assistant_hears_of_entities_until_it_is_turned_off(broker, client, launch):
    daemon = launch(config(broker.url, homeassistant=True))
    client.send("sensors/a/umbrella", "true")
    client.state("f/a")
    held = retained(broker.port)
    (announcement,) = [
        json.loads(text) for topic, text in held.items() if topic.startswith("homeassistant/")
    ]
    lasting = [part for part in announcement["components"].values() if part["platform"] != "event"]
    assert {part["state_topic"] for part in lasting} <= set(held)
    assert held[announcement["availability_topic"]] == "online"
    daemon.stop()
    daemon.configure(config(broker.url))
    daemon.start()
    eventually(
        lambda: set(retained(broker.port)) == {"streamfilter/status", "streamfilter/f/a/state"}
    )
