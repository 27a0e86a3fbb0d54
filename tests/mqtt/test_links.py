"""The conformance suite: every link, through the session, against real brokers."""

import asyncio
import secrets
import time
from contextlib import asynccontextmanager
from dataclasses import replace

import pytest

from streamfilter.engine.gaps import Trust
from streamfilter.mqtt.broker import Broker
from streamfilter.mqtt.connector import Connector
from streamfilter.mqtt.hearing import QUIET, Hearing
from streamfilter.mqtt.link import LinkError, Login
from streamfilter.mqtt.session import Session
from tests.support.brokers import Nats, RabbitMq
from tests.support.processes import Client, Mosquitto, free_port, retained

LINKS = [("mqtt", "5"), ("mqtt", "3.1.1"), ("ws", "5"), ("ws", "3.1.1")]
OTHER_BROKERS = [("nats", "3.1.1"), ("rabbitmq", "5"), ("rabbitmq", "3.1.1")]


def on_mosquitto(stack, folder, scheme, version, settings=""):
    websocket = free_port()
    listener = f"listener {websocket} 127.0.0.1\nprotocol websockets\nsocket_domain ipv4"
    server = Mosquitto(folder, f"allow_anonymous true\n{settings}\n{listener}")
    port = websocket if scheme == "ws" else server.port
    return Rig(stack, stack.enter_context(server), scheme, port, version)


class Rig:
    def __init__(self, stack, server, scheme, port, version):
        self.server, self.client_id = server, secrets.token_hex(8)
        self.broker = Broker(scheme, "127.0.0.1", port, "/mqtt", protocol=version)
        self.client = stack.enter_context(Client(server.port))
        self.batches, self.caught_up = [], []

    def on_messages(self, batch):
        self.batches += [batch] if batch.topics else []

    def on_deaf(self, seconds_ago):
        pass

    def on_reconnected(self, *, has_backlog):
        return has_backlog

    def on_caught_up(self, trust):
        self.caught_up.append((len(self.payloads), trust == Trust.NONE))

    @property
    def payloads(self):
        return [payload for batch in self.batches for payload in batch.payloads]

    @asynccontextmanager
    async def connected(self, groups=(), subscribed=(), wanted=("in/#",)):
        login = Login(self.client_id, "streamfilter/status", "streamfilter/marker")
        session = Session(list(groups), [], Hearing(self, login.marker_topic), lambda: None)
        connector = Connector(self.broker, login, session, list(subscribed))
        connector.want([*wanted, login.marker_topic], set())
        task = asyncio.create_task(connector.run())
        try:
            await until(lambda: connector.ready)
            yield session
        finally:
            task.cancel()
            await asyncio.wait([task])
            await connector.close()


async def until(condition):
    deadline = time.monotonic() + 10
    while not condition():
        assert time.monotonic() < deadline
        await asyncio.sleep(0.005)


@pytest.fixture(scope="module")
def rabbitmq(tmp_path_factory):
    """It is slow to start, so the tests share one."""
    with RabbitMq(tmp_path_factory.mktemp("rabbitmq")) as server:
        yield server


@pytest.fixture(params=LINKS + OTHER_BROKERS, ids="-".join)
def rig(request, stack, tmp_path):
    kind, version = request.param
    if request.param in LINKS:
        return on_mosquitto(stack, tmp_path, kind, version)
    if kind == "nats":
        server = stack.enter_context(Nats(tmp_path))
    else:
        server = request.getfixturevalue("rabbitmq")
    return Rig(stack, server, "mqtt", server.port, version)


async def test_messages_of_any_size_arrive_in_order(rig):
    sent = [b"%d" % i * (100_000 if i % 100 == 7 else 1) for i in range(500)]
    async with rig.connected() as session:
        for payload in sent:
            rig.client.send("in/é", payload, wait=False)
        await until(lambda: session.acknowledge(session.receipt()) or len(rig.payloads) == 500)
    assert rig.payloads == sent
    assert rig.batches[0].topics[0] == "in/é"


async def test_only_a_replay_is_marked_retained(rig):
    rig.client.send(rig.client_id, "old", retain=True)
    async with rig.connected(wanted=[rig.client_id]):  # RabbitMQ replays nothing to a wildcard
        rig.client.send(rig.client_id, "new", retain=True)
        await until(lambda: len(rig.payloads) == 2)
    assert [flag for batch in rig.batches for flag in batch.retained] == [True, False]


async def test_what_is_not_acknowledged_comes_again_unless_it_was_recorded(rig):
    async with rig.connected() as session:
        receipts = []
        for count, payload in enumerate(["acknowledged", "recorded", "neither"], 1):
            rig.client.send("in/a", payload)
            await until(lambda count=count: len(rig.payloads) == count)
            receipts.append(session.receipt())
        session.acknowledge(receipts[0])
    rig.client.send("in/a", "while away")
    rig.batches.clear()
    async with rig.connected([receipts[1].group]):
        await until(lambda: {b"neither", b"while away"} <= set(rig.payloads))
    order = sorted if isinstance(rig.server, Nats) else list  # it sends new messages first
    assert order(rig.payloads) == [b"neither", b"while away"]


async def acknowledging_until(session, condition):
    await until(lambda: session.acknowledge(session.receipt()) or condition())


async def test_the_end_of_the_backlog_is_found_at_once(rig):
    async with rig.connected():
        pass
    for i in range(300):
        rig.client.send("in/a", str(i), wait=i == 299)
    async with rig.connected() as session:
        began = time.monotonic()
        rig.client.send("in/a", "live")
        await acknowledging_until(session, lambda: len(rig.payloads) == 301 and rig.caught_up[1:])
    assert rig.caught_up[1] in [(300, False), (301, False)]
    assert time.monotonic() - began < QUIET


@pytest.mark.parametrize("version", ["5", "3.1.1"])
@pytest.mark.parametrize("queue", [1000, 0], ids=["refuses", "hangs-up"])
async def test_the_end_is_found_by_pings_where_the_marker_is_denied(
    stack, tmp_path, version, queue
):
    (tmp_path / "acl").write_text("topic in/#\ntopic streamfilter/status\n")
    rig = on_mosquitto(
        stack, tmp_path, "mqtt", version, f"acl_file {tmp_path}/acl\nmax_queued_messages {queue}"
    )
    async with rig.connected():
        pass
    for i in range(300):
        rig.client.send("in/a", str(i), wait=i == 299)
    async with rig.connected() as session:
        await acknowledging_until(session, lambda: rig.caught_up[1:])
    assert rig.caught_up[1] == (300, False)


async def test_a_ping_lets_the_record_go(rig):
    async with rig.connected() as session:
        rig.client.send("in/a", "1")
        await until(lambda: rig.payloads)
        receipt = session.receipt()
        session.acknowledge(receipt)
        await until(lambda: session.receipt().dropped_through == receipt.number)


async def test_output_beyond_the_window_all_arrives(rig):
    async with rig.connected() as session:
        for i in range(300):
            session.retain(f"streamfilter/{i}", b"replaced")
            session.retain(f"streamfilter/{i}", b"%d" % i)
        session.publish(["streamfilter/fast"] * 2000, [b"x" * 5000] * 1999 + [b"last"], 0, False)
        session.flush()
        await until(
            lambda: not session.outbox and rig.client.latest.get("streamfilter/fast") == "last"
        )
    expected = {f"streamfilter/{i}": str(i) for i in range(300)} | {
        "streamfilter/status": "offline"
    }
    await until(lambda: expected.items() <= rig.client.latest.items())
    assert isinstance(rig.server, RabbitMq) or retained(rig.server.port) == expected


async def test_pausing_stops_the_reading_and_keeps_the_link(rig):
    async with rig.connected() as session:
        session.pause(True)
        link = session.link
        session.ping()
        session.flush()
        rig.client.send("in/a", "1")
        await asyncio.sleep(1.3)
        assert (rig.payloads, session.link) == ([], link)
        session.pause(False)
        await until(lambda: rig.payloads)


async def test_the_will_and_reconnection(rig):
    async with rig.connected() as session:
        await until(lambda: not session.outbox)
        first = session.link
        first.abort(LinkError("cut"))
        await until(lambda: session.link not in (first, None) and not session.outbox)
        statuses = [
            await asyncio.to_thread(rig.client.next, "streamfilter/status") for _ in range(3)
        ]
    assert [status.payload for status in statuses] == [b"online", b"offline", b"online"]


async def test_subscriptions_that_overlap_bring_a_message_once(rig):
    async with rig.connected(wanted=["in/#", "+/a"]) as session:
        for topic in ("in/a", "in/b", "out/b", "out/a"):
            rig.client.send(topic, topic)
        await until(lambda: b"out/a" in rig.payloads)
        is_widened = not session.link.terms.has_subscription_ids
    heard = [topic for batch in rig.batches for topic in batch.topics if topic[:2] in ("in", "ou")]
    assert heard == ["in/a", "in/b", *["out/b"] * is_widened, "out/a"]
    assert is_widened == (rig.broker.protocol != "5")


@pytest.mark.parametrize("staying", ["in/#", "+/a"])
async def test_a_backlog_counts_once_after_one_of_those_has_been_dropped(stack, tmp_path, staying):
    rig, both = on_mosquitto(stack, tmp_path, "mqtt", "5"), ["in/#", "+/a"]
    async with rig.connected(wanted=both):
        pass
    rig.client.send("in/a", "1")
    async with rig.connected(subscribed=both, wanted=[staying]) as session:
        await acknowledging_until(session, lambda: rig.caught_up[1:])
    assert [topic for batch in rig.batches for topic in batch.topics].count("in/a") == 1


async def test_an_idle_link_pings_once_a_keepalive(stack, tmp_path):
    rig = on_mosquitto(stack, tmp_path, "mqtt", "5", "log_type debug")
    rig.broker = replace(rig.broker, keepalive=2)
    async with rig.connected():
        await asyncio.sleep(5.5)
    assert rig.server.log.count(f"PINGREQ from {rig.client_id}") == 2


async def test_an_old_subscription_is_dropped(rig):
    async with rig.connected(wanted=["old/#"]):
        pass
    async with rig.connected(subscribed=["old/#"]):
        rig.client.send("old/a", "old")
        rig.client.send("in/a", "new")
        await until(lambda: rig.payloads)
    assert rig.payloads == [b"new"]


@pytest.mark.parametrize("scheme", ["mqtt", "ws"])
@pytest.mark.parametrize(
    "limit", ["max_qos 0", "retain_available false", "max_inflight_messages 1"]
)
async def test_the_brokers_limits_are_kept(stack, tmp_path, scheme, limit):
    rig = on_mosquitto(
        stack, tmp_path, scheme, "5", f"{limit}\nmax_packet_size 500\nmax_keepalive 10"
    )
    async with rig.connected() as session:
        link = session.link
        session.publish(["streamfilter/big"] * 2, [b"x" * 500, b"small"], 0, True)
        for i in range(20):
            session.outbox.retain(f"streamfilter/{i}", b"1")
        session.flush()
        await until(lambda: "streamfilter/19" in rig.client.latest)
        assert (session.link, session.dropped, link.terms.keepalive) == (link, 1, 10)
        assert rig.client.latest["streamfilter/big"] == "small"
