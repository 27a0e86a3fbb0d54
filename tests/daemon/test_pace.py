"""Syncs are paced, and no promise is the worse for it."""

import re
import signal
import time
from contextlib import closing

import mqtt5
import pytest

from streamfilter.store.store import Store
from tests.support.models import UMBRELLA_INPUT, config
from tests.support.processes import cli
from tests.support.scripted import ScriptedBroker


@pytest.fixture
def script(stack):
    return stack.enter_context(ScriptedBroker())


@pytest.fixture
def daemon(script, launch):
    """It has just synced after a quiet while, so the next sync is seconds away."""
    daemon = launch(config(script.url, "5"), ready=False)
    script.accept()
    script.drain(1.2)
    script.deliver(1)
    script.drain(0.2)
    assert script.acknowledged == [1]
    return daemon


def test_a_reading_that_waits_for_its_sync_keeps_its_time_through_a_kill(script, daemon, tmp_path):
    time.sleep(0.2)
    script.deliver(2)
    script.drain(0.3)
    before = daemon.api("/f/e/course")["readings"]
    assert (script.acknowledged, len(before["umbrella"])) == ([1], 2)
    daemon.kill()
    cli("backup", daemon.path, tmp_path / "backup.db")
    for must_restore in (False, True):
        if must_restore:
            cli("restore", daemon.path, tmp_path / "backup.db")
        daemon.start()
        script.accept(session_present=True)
        script.deliver(2, duplicate=True)
        script.expect(mqtt5.PubAckPacket)
        assert (daemon.api("/f/e")["step"], daemon.api("/f/e/course")["readings"]) == (2, before)
        daemon.kill()


@pytest.mark.parametrize("window", [10, 1])
def test_a_small_window_is_not_left_full(script, daemon, window):
    began = time.monotonic()
    for packet_id in range(2, 200):
        script.deliver(packet_id)
        while packet_id - len(script.acknowledged) >= window:
            script.expect(mqtt5.PubAckPacket)
        assert time.monotonic() < began + 60  # a pause for each window would take 100 s


def test_a_message_that_no_input_uses_is_acknowledged_without_a_write(script, daemon, tmp_path):
    def files():
        return [path.read_bytes() for path in sorted(tmp_path.glob("streamfilter.db*"))]

    before = files()
    for packet_id in range(2, 20):
        script.deliver(packet_id, b"")
        assert script.expect(mqtt5.PubAckPacket).packet_id == packet_id
    assert files() == before


def test_what_waits_is_not_acknowledged_with_a_later_message_that_needs_no_sync(script, daemon):
    for packet_id, payload in ((2, b"true"), (3, b"")):
        script.deliver(packet_id, payload)
        script.drain(0.2)
    assert script.acknowledged == [1]


def test_a_message_that_changed_nothing_is_not_taken_again_after_a_later_one(script, launch):
    inputs = [UMBRELLA_INPUT, {"topic": "up/{entity}", "availability": ["umbrella"]}]
    daemon = launch(config(script.url, "5", inputs=inputs), ready=False)

    def say(word, packet_id, duplicate=False):
        keys = {"qos": mqtt5.QoS(1), "packet_id": packet_id, "duplicate": duplicate}
        script.send(mqtt5.PublishPacket("up/e", word, **keys))
        script.expect(mqtt5.PubAckPacket)

    script.accept(receive_max=2)
    script.deliver(1)
    script.expect(mqtt5.PubAckPacket)
    for is_again in (False, True):
        say(b"online", 2, is_again)
        say(b"offline", 3, is_again)
        assert daemon.api("/f/e")["state"] == "unknown"
        daemon.kill()
        daemon.start()
        script.accept(session_present=True, receive_max=2)


def test_a_message_whose_link_is_lost_before_its_save_still_waits_for_a_sync(script, daemon):
    def syncs():
        return re.search(r"commit_seconds_count (.*)", daemon.get("/metrics")[1])[1]

    before = syncs()
    script.deliver(2, b"")
    script.expect(mqtt5.PubAckPacket)
    script.deliver(3)
    script.accept(session_present=True)
    script.deliver(3, duplicate=True)
    script.expect(mqtt5.PubAckPacket)
    assert syncs() != before


def test_a_refused_subscription_makes_no_copy_spare_after_a_kill(script, launch):
    daemon = launch(config(script.url, "5"), ready=False)
    script.accept(granted=0x87)
    inputs = [UMBRELLA_INPUT, {"topic": "sensors/e/+", "sensor": "umbrella", "entity": "x"}]
    daemon.configure(config(script.url, "5", inputs=inputs))
    daemon.process.send_signal(signal.SIGHUP)
    daemon.wait_for_log("reloaded")
    time.sleep(0.3)
    daemon.kill()
    with closing((store := Store(daemon.path.with_name("streamfilter.db"))).database):
        order = store.subscriptions
    assert order.index("sensors/e/+") < order.index("sensors/+/umbrella")
