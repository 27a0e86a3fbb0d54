"""The interface of one connection to a broker. A link is never reopened."""

import asyncio
import socket
from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from streamfilter.mqtt.broker import Broker
from streamfilter.mqtt.subscriptions import Overlaps

RECEIVE_MAXIMUM = 16384  # far below the 65,535 at which a broker must reuse packet ids
MAX_PACKET = 16 * 2**20
SESSION_EXPIRY = 30 * 86400
ANSWER_TIMEOUT = 10.0

REFUSED = 0x80  # reason codes from here up are failures
UNSUPPORTED_VERSION, TAKEN_OVER, NO_RETAIN, NO_QOS = 0x84, 0x8E, 0x9A, 0x9B


class LinkError(Exception):
    def __init__(self, problem: str, code: int | None = None, *, unanswered: bool = False) -> None:
        super().__init__(problem)
        self.code = code  # the broker's reason, if it gave one
        self.unanswered = unanswered  # it took the connection, but made no sense of CONNECT


class Batch(NamedTuple):
    """The messages of one read, as parallel lists."""

    topics: list[str]  # empty for a spare copy, which is only to be acknowledged
    payloads: list[bytes]
    retained: list[bool]
    ids: list[int | None]  # None at QoS 0
    duplicate: list[bool]
    read_at: float  # by time.perf_counter

    def part(self, which: slice) -> "Batch":
        return Batch._make([*(column[which] for column in self[:5]), self.read_at])


@dataclass(frozen=True)
class Login:
    client_id: str
    will_topic: str
    marker_topic: str = ""  # the one topic on which it hears itself
    will_qos: int = 1
    will_retain: bool = True
    will_payload: bytes = b"offline"


@dataclass(frozen=True)
class Terms:
    """What the broker said on connecting. The defaults are for MQTT 3.1.1, which says little."""

    session_present: bool = False
    window: int = 20
    max_qos: int = 1
    retain_available: bool = True
    max_packet: int | None = None
    keepalive: int | None = None
    session_expiry: int | None = None
    has_subscription_ids: bool = False


class Listener(Protocol):
    overlaps: Overlaps

    def on_open(self, link: "Link") -> None:
        """The broker has accepted; this comes before any message."""

    def on_messages(self, batch: Batch) -> None: ...

    def on_confirmed(self, confirmations: list[tuple[int, int]]) -> None:
        """Packet ids and reason codes."""

    def on_pong(self) -> None: ...

    def on_congestion(self, congested: bool) -> None: ...


class Link(ABC):
    """What is sent may wait until `flush`."""

    def __init__(self, broker: Broker, login: Login, listener: Listener) -> None:
        self.broker, self.login, self.listener = broker, login, listener
        self.terms = Terms()
        self.lost: asyncio.Future[LinkError] = asyncio.get_running_loop().create_future()

    @abstractmethod
    async def open(self, timeout: float) -> None:
        """Raises LinkError."""

    @abstractmethod
    async def subscribe(self, filters: list[str], number: int | None) -> list[int]:
        """At QoS 1, with that subscription id. Returns each one's reason code."""

    @abstractmethod
    async def unsubscribe(self, filters: list[str]) -> None: ...

    @abstractmethod
    def send(self, topics: list[str], payloads: list[bytes], retain: bool) -> None:
        """At QoS 0."""

    @abstractmethod
    def send_confirmed(self, topic: str, payload: bytes, retain: bool) -> int:
        """At QoS 1. Returns the packet id."""

    @abstractmethod
    def acknowledge(self, ids: list[int]) -> None: ...

    @abstractmethod
    def ping(self) -> None: ...

    @abstractmethod
    def flush(self) -> None: ...

    @abstractmethod
    def set_reading(self, reading: bool) -> None: ...

    @abstractmethod
    async def close(self) -> None:
        """Say goodbye, so that the will is not published."""

    @abstractmethod
    def abort(self, error: LinkError) -> None:
        """End at once, unless already ended, and resolve `lost`."""

    def _without_spares(self, batch: Batch, subscription_ids: Iterable[list[int]]) -> Batch:
        """A retained value may be for an input that is new, and does no harm twice."""
        overlaps = self.listener.overlaps
        for i, ids in enumerate(subscription_ids) if overlaps else ():
            if not batch.retained[i] and overlaps.is_spare(batch.topics[i], ids):
                batch.topics[i] = ""
        return batch


def acknowledge_segment(connection: Any) -> None:
    """Have TCP acknowledge a read that we will not answer.

    Otherwise the acknowledgement waits up to 40 ms, and a broker that uses Nagle's algorithm, as
    Mosquitto does by default, holds the next message back for as long.
    """
    if hasattr(socket, "TCP_QUICKACK"):
        with suppress(OSError):
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
