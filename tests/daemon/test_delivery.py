"""What is acknowledged and when, against a broker played by hand."""

import resource
import signal
import time

import mqtt5
import psutil
import pytest

from tests.support.models import config
from tests.support.processes import eventually
from tests.support.scripted import ScriptedBroker


@pytest.fixture
def script(stack):
    return stack.enter_context(ScriptedBroker())


@pytest.fixture
def daemon(script, launch):
    return launch(config(script.url, "5"), ready=False)


PROMPT = {"receive_max": 2}  # with so small a window, no acknowledgement waits


def steps_after(script, daemon, packet_id, **options):
    script.deliver(packet_id, **options)
    assert script.expect(mqtt5.PubAckPacket).packet_id == packet_id
    return daemon.api("/f/e")["step"]


def restart(script, daemon, **terms):
    daemon.kill()
    daemon.start()
    script.accept(**PROMPT | terms)


def test_a_redelivery_is_known_only_within_its_window(script, daemon):
    script.accept(**PROMPT)
    assert [steps_after(script, daemon, 1), steps_after(script, daemon, 2)] == [1, 2]
    restart(script, daemon, session_present=True)
    assert steps_after(script, daemon, 1, duplicate=True) == 2
    assert steps_after(script, daemon, 2, duplicate=True, payload=b"false") == 3
    assert steps_after(script, daemon, 1) == 4

    for _ in range(2):
        script.drain()
        script.send(mqtt5.PingRespPacket())
    script.drain()
    restart(script, daemon, session_present=True)
    assert steps_after(script, daemon, 1, duplicate=True) == 5
    script.accept(session_present=False, **PROMPT)
    assert steps_after(script, daemon, 1, duplicate=True) == 6


def test_a_full_window_delays_no_acknowledgement_and_merges_states(script, daemon):
    script.accept(receive_max=1)
    for packet_id, payload in enumerate([b"true", b"rubbish", b"false", b"true", b"false"], 1):
        script.deliver(packet_id, payload)
    script.drain()
    assert script.acknowledged == [1, 2, 3, 4, 5]
    (status,) = [packet for packet in script.published if packet.packet_id]
    script.send(mqtt5.PubAckPacket(status.packet_id))
    script.drain()
    assert [packet.payload for packet in script.published if packet.packet_id] == [
        b"online",
        b"dry",
    ]


def test_a_reset_is_cleared_even_across_a_crash(script, daemon):
    script.accept(receive_max=1)
    steps_after(script, daemon, 1)
    script.send(mqtt5.PublishPacket("streamfilter/f/e/reset", b"", qos=mqtt5.QoS(1), packet_id=2))
    script.expect(mqtt5.PubAckPacket)
    restart(script, daemon, session_present=True)
    script.drain()
    assert [p.payload for p in script.published if p.topic.endswith("/state")] == [b""]


@pytest.mark.parametrize(
    ("granted", "said", "is_ready"),
    [(0, "only QoS 0", True), (0x87, "refused the subscription", False)],
)
def test_every_suback_is_checked(script, daemon, granted, said, is_ready):
    script.accept(granted)
    daemon.wait_for_log(said)
    assert daemon.is_ready() == is_ready


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_a_full_disk_acknowledges_nothing_and_stops_the_reading(script, daemon):
    script.accept(**PROMPT)
    for _ in range(20):  # so that every file of the store is past the limit
        steps_after(script, daemon, 1)
    script.drain()
    limits = resource.prlimit(
        daemon.process.pid, resource.RLIMIT_FSIZE, (4096, resource.RLIM_INFINITY)
    )
    script.deliver(2)
    daemon.wait_for_log("nothing is being acknowledged")
    assert not daemon.is_ready()

    before = psutil.Process(daemon.process.pid).memory_info().rss
    flood = mqtt5.PublishPacket("other", b"x" * 100).write() * 1000
    script.connection.settimeout(2)
    sent = 0
    with pytest.raises(TimeoutError):
        while sent < 1000 * len(flood):
            sent += script.connection.send(flood[sent % len(flood) :])
    assert psutil.Process(daemon.process.pid).memory_info().rss < before + 100 * 2**20
    script.drain()
    assert script.acknowledged == [1] * 20

    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, limits)
    assert script.expect(mqtt5.PubAckPacket).packet_id == 2
    restart(script, daemon)
    assert daemon.api("/f/e")["step"] == 21


def test_a_broker_that_stops_reading_stops_ours(script, daemon):
    script.accept()
    flood = mqtt5.PublishPacket("sensors/e/umbrella", b"true").write() * 10_000
    script.connection.settimeout(2)
    with pytest.raises(TimeoutError):
        for _ in range(1000):
            script.connection.sendall(flood)
    applied = daemon.metric("messages_total")
    assert applied < 200_000
    script.connection.recv_into(bytearray(1))
    eventually(lambda: script.connection.recv(2**22) and daemon.metric("messages_total") > applied)


def test_a_reload_subscribes_before_it_unsubscribes(script, daemon):
    script.accept()
    daemon.configure(config(script.url, "5", inputs=[{"topic": "sensors/{entity}/{sensor}"}]))
    daemon.process.send_signal(signal.SIGHUP)
    either = mqtt5.SubscribePacket, mqtt5.UnsubscribePacket
    assert tuple(type(script.expect(either)) for _ in either) == either


def test_nothing_is_forgotten_before_the_backlog_can_arrive(script, launch):
    daemon = launch(config(script.url, "5", forget_after="2s"), ready=False)
    script.accept(**PROMPT)
    steps_after(script, daemon, 1)
    script.hang_up()
    time.sleep(2.5)
    script.accept(session_present=True)
    time.sleep(0.3)
    assert steps_after(script, daemon, 2) == 2


def test_states_in_one_batch_are_not_merged_while_the_window_has_room(script, daemon):
    script.accept()
    script.send(*(mqtt5.PublishPacket("sensors/e/umbrella", word) for word in (b"1", b"0", b"1")))
    script.drain()
    assert [p.payload for p in script.published if p.topic.endswith("/state")] == [
        b"rain",
        b"dry",
        b"rain",
    ]


def test_redeliveries_under_new_packet_ids_count_once(script, daemon):
    """As RabbitMQ sends them, after five acknowledgements were lost."""
    script.accept(**PROMPT)
    for packet_id in range(21, 26):
        steps_after(script, daemon, packet_id)
    restart(script, daemon, session_present=True)
    steps = [steps_after(script, daemon, packet_id, duplicate=True) for packet_id in range(1, 7)]
    assert steps == [5, 5, 5, 5, 5, 6]
