"""Outages and wrong clocks, with real processes."""

import json
import os
import signal
import subprocess
import time

import mqtt5
import pytest

from tests.support.models import ROOM, UMBRELLA, config
from tests.support.processes import Client, Mosquitto, eventually, program, retained
from tests.support.scripted import ScriptedBroker

PLAIN, STAMPED = [{"topic": "in/{entity}"}], [{"topic": "in/{entity}", "time": "t"}]
# The washer preset's shape, with steps of a tenth of a second.
WASHER = {
    "states": ["idle", "washing"],
    "step": "100ms",
    "dwell": ["10m", "50s"],
    "sensors": {"on": {"type": "boolean", "p": [0.001, 0.97], "hold": "1h"}},
}
WAITS = {"switch_at": 0.95, "switch_after": {"idle": "1500ms"}}
QUICK_ROOM = ROOM | {"step": "100ms", "dwell": ["1h", "500ms"]}


def states_until_now(client, path):
    client.send(f"streamfilter/{path}/state", "end")
    return list(iter(lambda: client.state(path), "end"))


@pytest.mark.parametrize("qos", [0, 1])
@pytest.mark.parametrize("stop", ["stop", "kill"])
def test_an_outage_in_a_pause_is_no_finish(broker, client, launch, protocol, qos, stop):
    daemon = launch(config(broker.url, protocol, WASHER, PLAIN, **WAITS))
    for value in (True, False):
        client.send("in/e", {"on": value}, qos=qos)
        client.belief("f/e")
    time.sleep(0.2)
    getattr(daemon, stop)()
    client.send("in/e", {"on": True}, qos=qos)
    time.sleep(2)
    daemon.start()
    time.sleep(2)
    assert set(states_until_now(client, "f/e")) == {"washing"}


def test_the_timer_waits_for_a_slow_backlog(stack, launch):
    script = stack.enter_context(ScriptedBroker())
    launch(config(script.url, "5", WASHER, STAMPED, **WAITS), ready=False)

    def deliver(packet_id, value, stamp):
        payload = json.dumps({"on": value, "t": stamp}).encode()
        script.send(mqtt5.PublishPacket("in/e", payload, qos=mqtt5.QoS(1), packet_id=packet_id))
        script.expect(mqtt5.PubAckPacket)

    script.accept()
    deliver(1, True, (began := time.time()) - 1)
    deliver(2, False, began)
    script.accept(session_present=True)
    script.published.clear()
    time.sleep(2.5)
    script.drain(0.2)
    (marker, *_) = script.published
    assert {packet.topic for packet in script.published} == {"streamfilter/marker"}
    deliver(3, True, began + 0.5)
    script.send(mqtt5.PublishPacket(marker.topic, marker.payload))
    while not script.expect(mqtt5.PublishPacket).topic.endswith("/belief"):
        pass
    assert {p.payload for p in script.published if p.topic.endswith("/state")} == {b"washing"}


def test_a_lost_message_does_not_hold_a_room(broker, client, launch):
    daemon = launch(config(broker.url, None, QUICK_ROOM, PLAIN))
    client.send("in/e", {"motion": True}, qos=0)
    assert client.state("f/e") == "occupied"
    daemon.stop()
    client.send("in/e", {"motion": False}, qos=0)
    daemon.start()
    eventually(lambda: client.latest["streamfilter/f/e/state"] == "empty")


def test_a_finish_is_not_taken_back_by_a_crash(broker, client, launch):
    daemon = launch(config(broker.url, None, WASHER, PLAIN, **WAITS))
    for value in (True, False):
        client.send("in/e", {"on": value}, qos=0)
    assert [client.state("f/e") for _ in range(2)] == ["washing", "idle"]
    time.sleep(0.5)
    daemon.kill()
    daemon.start()
    assert client.state("f/e") == "idle"


def test_a_frozen_process_knows_that_it_was_deaf(broker, client, launch):
    settings = config(broker.url, None, WASHER, PLAIN, **WAITS)
    settings["broker"]["keepalive"] = "6s"
    daemon = launch(settings)
    for value in (True, False):
        client.send("in/e", {"on": value})
        client.belief("f/e")
    daemon.process.send_signal(signal.SIGSTOP)
    client.send("in/e", {"on": True})
    time.sleep(7.5)
    daemon.process.send_signal(signal.SIGCONT)
    daemon.wait_for_log("nothing was read from the broker")
    time.sleep(1)
    assert set(states_until_now(client, "f/e")) == {"washing"}


@pytest.mark.parametrize(("sent", "overflows"), [(50, False), (900, False), (1500, True)])
def test_a_backlog_that_overflows_is_logged_and_holds_nothing(
    stack, launch, tmp_path, sent, overflows
):
    broker = stack.enter_context(
        Mosquitto(tmp_path, "allow_anonymous true\nmax_queued_messages 1000")
    )
    daemon = launch(config(broker.url, None, QUICK_ROOM, PLAIN))
    daemon.stop()
    with Client(broker.port) as client:
        for i in range(sent):
            client.send("in/e", {"motion": True}, wait=i == sent - 1)
    daemon.start()
    eventually(lambda: daemon.metric("messages_total") >= min(sent, 990))
    time.sleep(1.5)
    assert ("may have overflowed" in daemon.log) == overflows
    assert daemon.api("/f/e")["evidence"]["motion"]["in_force"] == (sent < 100)


def test_a_store_that_is_deleted_stops_the_acknowledgements(broker, client, launch, tmp_path):
    daemon = launch(config(broker.url))
    (tmp_path / "streamfilter.db").unlink()
    client.send("sensors/a/umbrella", "true")
    daemon.wait_for_log("streamfilter.db was deleted")
    assert (daemon.is_ready(), daemon.metric("backlog_messages") > 0) == (False, True)


@pytest.mark.parametrize("stop", ["stop", "kill"])
def test_one_daemon_never_speaks_for_another(broker, client, launch, stop):
    daemons = {}
    for name in ("rooms", "washer"):
        filters = {name: config("", homeassistant=True)["filters"]["f"]}
        daemons[name] = launch({"broker": broker.url, "store": name, "filters": filters}, name=name)
    client.send("sensors/a/umbrella", "true")
    eventually(lambda: all(daemon.log.count("connected to") == 2 for daemon in daemons.values()))
    getattr(daemons["washer"], stop)()

    def availability():
        held = retained(broker.port)
        announced = [json.loads(text) for topic, text in held.items() if topic.endswith("/config")]
        found = {each["device"]["name"]: held[each["availability_topic"]] for each in announced}
        return found, held["streamfilter/status"]

    eventually(lambda: availability() == ({"a rooms": "online", "a washer": "offline"}, "online"))
    getattr(daemons["rooms"], stop)()
    eventually(lambda: availability() == ({"a rooms": "offline", "a washer": "offline"}, "offline"))


class FalseClock:
    def __init__(self, folder):
        said = subprocess.check_output(
            [program("faketime"), "-m", "now", "printenv", "LD_PRELOAD"], text=True
        )
        self._file = folder / "offset"
        self.set(0)
        self.env = os.environ | {
            "LD_PRELOAD": said.strip(),
            "FAKETIME_TIMESTAMP_FILE": str(self._file),
            "FAKETIME_NO_CACHE": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
        }

    def set(self, seconds):
        (draft := self._file.with_suffix(".draft")).write_text(f"{seconds:+d}\n")
        draft.replace(self._file)


@pytest.fixture
def clock(tmp_path):
    return FalseClock(tmp_path)


def test_a_clock_that_is_ahead_for_one_reading(broker, client, launch, clock):
    daemon = launch(config(broker.url, None, QUICK_ROOM, PLAIN, stale_after="1h"), env=clock.env)
    client.send("in/quiet", {"motion": False})
    client.belief("f/quiet")
    clock.set(7200)
    client.send("in/e", {"motion": True})
    assert client.belief("f/e")["time"] > time.time() + 7000
    time.sleep(0.4)
    clock.set(0)
    client.send("in/e", {"motion": False})
    assert [client.state("f/e") for _ in range(2)] == ["occupied", "empty"]
    assert "set forward by 2h" in daemon.log.replace("120m", "2h") and "set back by" in daemon.log
    assert states_until_now(client, "f/quiet") == [daemon.api("/f/quiet")["state"]] == ["empty"]


def test_a_boot_with_the_clock_behind_loses_no_right_stamp(broker, client, launch, clock):
    clock.set(-3600)
    daemon = launch(config(broker.url, None, UMBRELLA, STAMPED), env=clock.env)
    daemon.stop()
    for minute in range(-59, 1):
        client.send("in/e", {"t": time.time() + 60 * minute, "umbrella": True})
    daemon.start()
    eventually(
        lambda: daemon.metric("rejected_total") > 50 and not daemon.metric("backlog_messages")
    )
    daemon.kill()
    daemon.start()
    clock.set(0)
    eventually(lambda: daemon.api("/f/e")["step"] == 60)
