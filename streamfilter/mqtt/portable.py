"""MQTT 3.1.1 and WebSockets, through aiomqtt.

aiomqtt connects, subscribes and disconnects. It offers no way to delay an acknowledgement, see
the DUP flag, ping or stop reading, so those go to the paho client inside it.
"""

import asyncio
import math
import socket
import time
from collections.abc import Awaitable
from typing import Any, TypeVar, cast

import aiomqtt
from paho.mqtt.client import MQTT_ERR_QUEUE_SIZE, MQTT_ERR_SUCCESS, PINGREQ, MQTTMessage
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.subscribeoptions import SubscribeOptions

from streamfilter.mqtt.broker import Broker
from streamfilter.mqtt.link import (
    MAX_PACKET,
    RECEIVE_MAXIMUM,
    SESSION_EXPIRY,
    Batch,
    Link,
    LinkError,
    Listener,
    Login,
    Terms,
    acknowledge_segment,
)

T = TypeVar("T")
_PACKETS_A_READ = 500
_UNWRITTEN_PACKETS = 10_000


class PortableLink(Link):
    def __init__(self, broker: Broker, login: Login, listener: Listener, version: str) -> None:
        super().__init__(broker, login, listener)
        self._is_5 = version == "5"
        self._loop = asyncio.get_running_loop()
        self._messages: list[MQTTMessage] = []
        self._confirmations: list[tuple[int, int]] = []
        self._socket: Any = None  # set while the link is open
        self._reading, self._congested = True, False

    async def open(self, timeout: float) -> None:
        try:
            self._make_client(timeout)
            await self._client.__aenter__()
        except (aiomqtt.MqttError, OSError) as error:
            reason = getattr(getattr(error, "rc", None), "value", None)
            reached = self._paho.socket() is not None or "timed out" in str(error).lower()
            self.abort(LinkError(str(error), reason, unanswered=reached and reason is None))
            raise self.lost.result() from None

    def _make_client(self, timeout: float) -> None:
        broker, login = self.broker, self.login
        properties: Any = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
        properties.SessionExpiryInterval = SESSION_EXPIRY
        properties.ReceiveMaximum = RECEIVE_MAXIMUM
        properties.MaximumPacketSize = MAX_PACKET
        self._client = aiomqtt.Client(
            broker.host,
            broker.port,
            username=broker.username,
            password=broker.password,
            identifier=login.client_id,
            protocol=aiomqtt.ProtocolVersion.V5 if self._is_5 else aiomqtt.ProtocolVersion.V311,
            will=aiomqtt.Will(
                login.will_topic, login.will_payload, login.will_qos, login.will_retain
            ),
            clean_session=None if self._is_5 else False,
            clean_start=False if self._is_5 else 3,
            properties=properties if self._is_5 else None,
            transport="websockets" if broker.is_websocket else "tcp",
            websocket_path=broker.path if broker.is_websocket else None,
            timeout=timeout,
            keepalive=broker.keepalive,
            max_inflight_messages=0,  # the outbox keeps to the broker's window
        )
        paho: Any = self._client._client
        self._paho = paho
        if tls := broker.tls():
            paho.tls_set_context(tls)
        paho.disable_logger()
        paho.manual_ack_set(True)
        paho.on_connect, paho.on_disconnect = self._on_connect, self._on_disconnect
        paho.on_message = lambda _, __, message: self._messages.append(message)
        # With `on_publish` set, paho builds two costly objects for every QoS 0 message.
        paho.on_publish, paho._do_on_publish = None, self._on_puback
        paho._handle_pingresp = self._on_pingresp

    def _on_connect(self, paho: Any, data: Any, flags: Any, code: Any, properties: Any) -> None:
        self._client._on_connect(paho, data, flags, code, properties)
        if code.is_failure or self._socket:
            return
        said = vars(properties) if self._is_5 else {}
        self.terms = Terms(
            flags.session_present,
            said.get("ReceiveMaximum", 65535 if self._is_5 else Terms.window),
            said.get("MaximumQoS", 1),
            bool(said.get("RetainAvailable", True)),
            said.get("MaximumPacketSize"),
            said.get("ServerKeepAlive"),
            said.get("SessionExpiryInterval"),
            bool(said.get("SubscriptionIdentifierAvailable", self._is_5)),
        )
        self._socket = getattr(paho.socket(), "_socket", paho.socket())  # beneath a WebSocket
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        paho._keepalive = 0  # the client pings, and must know which ping each answer is for
        paho.on_socket_register_write = lambda *_: self._loop.call_soon(self.flush)
        self._loop.add_reader(self._socket.fileno(), self._read)
        self._loop.call_soon(self._read)  # aiomqtt's last read may have gone past CONNACK
        self.listener.on_open(self)

    def _on_disconnect(self, paho: Any, data: Any, flags: Any, code: Any, properties: Any) -> None:
        if not self._client._connected.done():
            self._client._connected.set_exception(
                aiomqtt.MqttError("the broker hung up or timed out")
            )
        elif self._socket and flags.is_disconnect_packet_from_server:
            self.abort(LinkError(f"the broker disconnected: {str(code).lower()}", code.value))
        elif self._socket:
            self.abort(LinkError("the broker closed the connection"))

    def _on_puback(self, packet_id: int, code: Any, properties: Any) -> int:
        self._paho._out_messages.pop(packet_id)
        self._confirmations.append((packet_id, code.value))
        return MQTT_ERR_SUCCESS

    def _on_pingresp(self) -> int:
        self.listener.on_pong()
        return MQTT_ERR_SUCCESS

    def _read(self) -> None:
        """paho reads one packet a call; gather all that have arrived into one batch."""
        read_at = time.perf_counter()
        try:
            for _ in range(_PACKETS_A_READ):
                before = len(self._messages) + len(self._confirmations)
                if not (self._socket and self._reading):
                    break
                self._paho.loop_read()
                if len(self._messages) + len(self._confirmations) == before:
                    break
            topics = [message.topic for message in self._messages]
        except Exception as error:  # paho raises all sorts on malformed packets
            self.abort(LinkError(f"the broker sent a malformed packet ({type(error).__name__})"))
        if not self._socket:
            return
        if self._reading and hasattr(self._socket, "pending") and self._socket.pending():
            self._loop.call_soon(self._read)  # TLS holds bytes that the socket no longer signals
        messages, confirmations = self._messages, self._confirmations
        self._messages, self._confirmations = [], []
        if confirmations:
            self.listener.on_confirmed(confirmations)
        if messages:
            batch = Batch(
                topics,
                [bytes(message.payload) for message in messages],
                [message.retain for message in messages],
                [message.mid if message.qos else None for message in messages],
                [message.dup for message in messages],
                read_at,
            )
            ids = (getattr(each.properties, "SubscriptionIdentifier", []) for each in messages)
            self.listener.on_messages(self._without_spares(batch, ids))
        else:
            acknowledge_segment(self._socket)

    async def subscribe(self, filters: list[str], number: int | None) -> list[int]:
        own = self.login.marker_topic
        wanted: Any = [
            (pattern, SubscribeOptions(qos=1, noLocal=pattern != own) if self._is_5 else 1)
            for pattern in filters
        ]
        properties: Any = None
        if number:
            properties = Properties(PacketTypes.SUBSCRIBE)  # type: ignore[no-untyped-call]
            properties.SubscriptionIdentifier = number
        question = self._client.subscribe(wanted, properties=properties, timeout=math.inf)
        codes: Any = await self._ask(question)
        return [code.value for code in codes]

    async def unsubscribe(self, filters: list[str]) -> None:
        await self._ask(self._client.unsubscribe(filters, timeout=math.inf))

    async def _ask(self, question: Awaitable[T]) -> T:
        answer: asyncio.Future[Any] = asyncio.ensure_future(question)
        try:
            await asyncio.wait([answer, self.lost], return_when=asyncio.FIRST_COMPLETED)
            if answer.done() and not answer.exception():
                return cast(T, answer.result())
            self.abort(LinkError("the broker did not answer"))
            raise self.lost.result()
        finally:
            answer.cancel()

    def send(self, topics: list[str], payloads: list[bytes], retain: bool) -> None:
        for topic, payload in zip(topics, payloads, strict=True):
            self._paho.publish(topic, payload, 0, retain)

    def send_confirmed(self, topic: str, payload: bytes, retain: bool) -> int:
        while (sent := self._paho.publish(topic, payload, 1, retain)).rc == MQTT_ERR_QUEUE_SIZE:
            pass  # that packet id is still in use
        return int(sent.mid)

    def acknowledge(self, ids: list[int]) -> None:
        for packet_id in ids:
            self._paho.ack(packet_id, 1)

    def ping(self) -> None:
        self._paho._send_simple_command(PINGREQ)  # paho's own ping would start its own deadline

    def flush(self) -> None:
        if self._socket:
            self._paho.loop_write()
        if not self._socket:
            return
        if self._paho.want_write():
            self._loop.add_writer(self._socket.fileno(), self.flush)
        congested = len(self._paho._out_packet) > _UNWRITTEN_PACKETS
        if congested != self._congested:
            self._congested = congested
            self.listener.on_congestion(congested)

    def set_reading(self, reading: bool) -> None:
        self._reading = reading
        if self._socket and reading:
            self._loop.add_reader(self._socket.fileno(), self._read)
            self._loop.call_soon(self._read)
        elif self._socket:
            self._loop.remove_reader(self._socket.fileno())

    async def close(self) -> None:
        self._paho.disconnect()
        self.flush()
        await asyncio.wait([self.lost], timeout=1)
        self.abort(LinkError("closed"))

    def abort(self, error: LinkError) -> None:
        if not self.lost.done():
            self.lost.set_result(error)
        self._socket = None
        self._loop.call_soon(self._paho._sock_close)  # paho may be holding its lock to call us
