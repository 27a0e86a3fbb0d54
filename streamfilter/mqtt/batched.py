"""MQTT 5 over TCP or TLS. A whole read is parsed, and a whole batch written, in one go."""

import asyncio
import time
from functools import cache, partial
from typing import Any, cast

import mqtt5
from mqtt5 import PubAckPacket, PublishPacket, QoS

from streamfilter.mqtt.broker import Broker
from streamfilter.mqtt.link import (
    ANSWER_TIMEOUT,
    MAX_PACKET,
    RECEIVE_MAXIMUM,
    REFUSED,
    SESSION_EXPIRY,
    UNSUPPORTED_VERSION,
    Batch,
    Link,
    LinkError,
    Listener,
    Login,
    Terms,
    acknowledge_segment,
)

_OLD_BROKERS_REFUSAL = b"\x20\x02\x00\x01"
_WRITE_BUFFER = 4 * 2**20


class BatchedLink(Link, asyncio.Protocol):
    def __init__(self, broker: Broker, login: Login, listener: Listener) -> None:
        super().__init__(broker, login, listener)
        self._transport: asyncio.Transport | None = None
        self._socket: Any = None
        self._partial = bytearray()
        self._out: list[bytes] = []
        self._accepted = False
        self._last_id = 0
        self._unconfirmed: set[int] = set()
        self._answers: dict[int, asyncio.Future[Any]] = {}  # by packet id; 0 is CONNECT's

    async def open(self, timeout: float) -> None:
        broker, login = self.broker, self.login
        try:
            async with asyncio.timeout(ANSWER_TIMEOUT):
                await asyncio.get_running_loop().create_connection(
                    lambda: self, broker.host, broker.port, ssl=broker.tls()
                )
        except OSError as error:
            raise LinkError(str(error) or "no answer") from None
        will = mqtt5.Will(
            login.will_topic,
            payload=login.will_payload,
            qos=QoS(login.will_qos),
            retain=login.will_retain,
        )
        connect = mqtt5.ConnectPacket(
            login.client_id,
            username=broker.username,
            password=broker.password.encode() if broker.password else None,
            will=will,
            keep_alive=broker.keepalive,
            session_expiry_interval=SESSION_EXPIRY,
            receive_max=RECEIVE_MAXIMUM,
            max_packet_size=MAX_PACKET,
        )
        await self._ask(0, connect.write(), timeout)

    async def subscribe(self, filters: list[str], number: int | None) -> list[int]:
        wanted = [
            mqtt5.TopicFilter(
                pattern,
                max_qos=QoS.AT_LEAST_ONCE,
                no_local=pattern != self.login.marker_topic,
                retain_as_published=False,
            )
            for pattern in filters
        ]
        packet = mqtt5.SubscribePacket(self._new_id(), wanted, subscription_id=number)
        answer = await self._ask(packet.packet_id, packet.write(), None)
        return list(map(int, answer.reason_codes))

    async def unsubscribe(self, filters: list[str]) -> None:
        packet = mqtt5.UnsubscribePacket(self._new_id(), filters)
        await self._ask(packet.packet_id, packet.write(), None)

    def send(self, topics: list[str], payloads: list[bytes], retain: bool) -> None:
        packet = partial(PublishPacket, retain=True) if retain else PublishPacket
        self._out += map(PublishPacket.write, map(packet, topics, payloads))

    def send_confirmed(self, topic: str, payload: bytes, retain: bool) -> int:
        packet_id = self._new_id()
        self._unconfirmed.add(packet_id)
        self._out.append(
            PublishPacket(
                topic, payload, qos=QoS.AT_LEAST_ONCE, retain=retain, packet_id=packet_id
            ).write()
        )
        return packet_id

    def acknowledge(self, ids: list[int]) -> None:
        self._out += map(_acknowledgement, ids)

    def ping(self) -> None:
        self._out.append(mqtt5.PingReqPacket().write())

    def flush(self) -> None:
        if self._out and self._transport and not self._transport.is_closing():
            self._transport.write(b"".join(self._out))
        self._out.clear()

    def set_reading(self, reading: bool) -> None:
        if self._transport and not self._transport.is_closing():
            (self._transport.resume_reading if reading else self._transport.pause_reading)()

    async def close(self) -> None:
        self._out.append(mqtt5.DisconnectPacket().write())
        self.flush()
        await asyncio.wait([self.lost], timeout=1)  # the broker hangs up once it has read it all
        self.abort(LinkError("closed"))

    def abort(self, error: LinkError) -> None:
        if not self.lost.done():
            self.lost.set_result(error)
        if self._transport:
            self._transport.abort()
            self._transport = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._transport.set_write_buffer_limits(_WRITE_BUFFER)
        self._socket = transport.get_extra_info("socket")

    def connection_lost(self, exc: Exception | None) -> None:
        problem = str(exc or "the broker closed the connection")
        self.abort(LinkError(problem, unanswered=not self._accepted))

    def pause_writing(self) -> None:
        self.listener.on_congestion(True)

    def resume_writing(self) -> None:
        self.listener.on_congestion(False)

    def data_received(self, data: bytes) -> None:
        read_at = time.perf_counter()
        try:
            messages, others = self._parse(data)
            confirmations: list[tuple[int, int]] = []
            for packet in others:
                if type(packet) is PubAckPacket and self._accepted:
                    self._unconfirmed.discard(packet.packet_id)
                    confirmations.append((packet.packet_id, int(packet.reason_code)))
                else:
                    self._on_control(packet)
            if messages and not self._accepted:
                raise LinkError("the broker sent a message before accepting the connection")
        except LinkError as error:
            self.abort(error)
            return
        if confirmations:
            self.listener.on_confirmed(confirmations)
        if messages:
            batch = Batch(
                [message.topic for message in messages],
                [message.payload for message in messages],
                [message.retain for message in messages],
                [message.packet_id for message in messages],
                [message.duplicate for message in messages],
                read_at,
            )
            ids = (message.subscription_ids for message in messages)
            self.listener.on_messages(self._without_spares(batch, ids))
        else:
            acknowledge_segment(self._socket)

    def _parse(self, data: bytes) -> tuple[list[PublishPacket], list[Any]]:
        buffer = self._partial
        buffer += data
        if not self._accepted and buffer.startswith(_OLD_BROKERS_REFUSAL):
            raise LinkError("the broker does not speak MQTT 5", UNSUPPORTED_VERSION)
        messages, others = [], []
        read, offset, end = mqtt5.read, 0, len(buffer)
        with memoryview(buffer) as view:
            try:
                while offset < end:
                    packet, size = read(view[offset:])
                    offset += size
                    if type(packet) is PublishPacket:
                        messages.append(packet)
                    else:
                        others.append(packet)
            except IndexError:  # the rest has yet to arrive
                if end - offset > MAX_PACKET:
                    raise LinkError("the broker sent a packet larger than was agreed") from None
            except BaseException as error:  # the codec's panic on bad UTF-8 is not an Exception
                if not isinstance(error, ValueError) and type(error).__name__ != "PanicException":
                    raise
                problem = "the broker sent a malformed packet"
                raise LinkError(problem, unanswered=not self._accepted) from None
        del buffer[:offset]
        return messages, others

    def _on_control(self, packet: Any) -> None:
        kind = type(packet)
        if kind is mqtt5.ConnAckPacket and not self._accepted:
            self._on_connack(packet)
        elif kind is mqtt5.DisconnectPacket:
            raise _refusal("the broker disconnected", packet.reason_code)
        elif kind is mqtt5.PingRespPacket and self._accepted:
            self.listener.on_pong()
        elif kind in (mqtt5.SubAckPacket, mqtt5.UnsubAckPacket) and self._accepted:
            self._answer(packet.packet_id, packet)
        else:
            raise LinkError(f"the broker sent an unexpected {kind.__name__}")

    def _on_connack(self, packet: mqtt5.ConnAckPacket) -> None:
        if int(packet.reason_code) >= REFUSED:
            raise _refusal("the broker refused", packet.reason_code)
        self._accepted = True
        self.terms = Terms(
            packet.session_present,
            packet.receive_max,
            int(packet.max_qos),
            packet.retain_available,
            packet.max_packet_size,
            packet.server_keep_alive,
            packet.session_expiry_interval,
            packet.subscription_id_available,
        )
        self.listener.on_open(self)
        self._answer(0, packet)

    def _answer(self, packet_id: int, packet: Any) -> None:
        if answer := self._answers.pop(packet_id, None):
            answer.set_result(packet)

    async def _ask(self, packet_id: int, packet: bytes, timeout: float | None) -> Any:
        answer = self._answers[packet_id] = asyncio.get_running_loop().create_future()
        self._out.append(packet)
        self.flush()
        await asyncio.wait(
            [answer, self.lost], timeout=timeout, return_when=asyncio.FIRST_COMPLETED
        )
        if not answer.done():
            self.abort(LinkError("the broker did not answer", unanswered=not self._accepted))
            raise self.lost.result()
        return answer.result()

    def _new_id(self) -> int:
        while True:
            self._last_id = self._last_id % 65535 + 1
            if self._last_id not in self._unconfirmed and self._last_id not in self._answers:
                return self._last_id


@cache
def _acknowledgement(packet_id: int) -> bytes:
    return PubAckPacket(packet_id).write()


def _refusal(what: str, code: Any) -> LinkError:
    return LinkError(f"{what}: {code.name.lower().replace('_', ' ')}", int(code))
