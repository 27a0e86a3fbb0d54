"""The persistent session: what is published, acknowledged and remembered across connections."""

import logging
import time
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from streamfilter.logs import Throttled
from streamfilter.mqtt.hearing import QUIET, Hearing
from streamfilter.mqtt.link import REFUSED, Batch, Link
from streamfilter.mqtt.outbox import MAX_QUEUED_BYTES, Outbox
from streamfilter.mqtt.redelivery import Deliveries
from streamfilter.mqtt.subscriptions import Overlaps

log = logging.getLogger(__name__)

_NO_SPACES = "the broker hangs up on a topic with a space in it, as NATS does; rename the entity"
MAX_WINDOW = 8192  # leaves most packet ids free


class Receipt(NamedTuple):
    """What must be on disk before the deliveries so far are acknowledged."""

    link: Link | None
    ids: list[int]
    number: int
    group: bytes | None
    dropped_through: int
    uncleared: dict[str, bool]

    def after(self, earlier: "Receipt | None") -> "Receipt":
        """For both. Those of a lost connection are left to be redelivered."""
        is_alike = earlier and earlier.link is self.link
        return self._replace(ids=earlier.ids + self.ids) if earlier and is_alike else self


class Session:
    def __init__(
        self,
        groups: list[bytes],
        uncleared: list[str],
        hearing: Hearing,
        on_dirty: Callable[[], None],
    ) -> None:
        """`on_dirty` is called when there may be something to store."""
        self.link: Link | None = None
        self.outbox = Outbox(uncleared)
        self.deliveries = Deliveries(groups)
        self.overlaps = Overlaps([])
        self.accepting = True
        self.dropped = 0
        self.unacknowledged = 0
        self.heard_at = 0.0
        self.pings: deque[tuple[float, int]] = deque()  # when sent, and the group it proves
        self.hearing, self.on_dirty = hearing, on_dirty
        self._unsent_bytes = 0  # at QoS 0, since the link was last free
        self._uncommitted: list[int] = []
        self._committed: list[int] = []
        self._committed_through = self._acknowledged_through = 0
        self._delivered_at = self._acknowledged_at = 0.0
        self.paused = self._congested = False
        self._hang_ups_on_spaces = 0  # in a row
        self._warn = Throttled(log)

    def publish(self, topics: list[str], payloads: list[bytes], qos: int, retain: bool) -> None:
        if self._shuns_spaces and " " in "".join(topics):
            for topic, payload in zip(topics, payloads, strict=True):
                if " " in topic:
                    self._drop(topic, _NO_SPACES)
                else:
                    self.publish([topic], [payload], qos, retain)
        elif qos:
            for topic, payload in zip(topics, payloads, strict=True):
                if not self.outbox.queue(topic, payload, retain):
                    self._drop(topic, "the broker is too far behind")
        elif self.link and topics:
            self._unsent_bytes += len(payloads) * len(payloads[0])
            if self._unsent_bytes > MAX_QUEUED_BYTES:
                self.flush()
            if self._unsent_bytes > MAX_QUEUED_BYTES:
                self._drop(topics[0], "the broker is too far behind", len(topics))
                return
            if retain:
                self.outbox.cancel_clearing(topics)
            limit = self.link.terms.max_packet
            if limit and max(map(len, payloads)) + 4 * max(map(len, topics)) + 10 > limit:
                for topic, payload in zip(topics, payloads, strict=True):
                    self._send(topic, payload, retain, qos=0)
            else:
                self.link.send(topics, payloads, retain and self.link.terms.retain_available)

    @property
    def _shuns_spaces(self) -> bool:
        return self._hang_ups_on_spaces >= 2

    def retain(self, topic: str, payload: bytes) -> None:
        if self.link and self.outbox.is_waiting(topic):  # merge only what the window holds back
            self._fill_window(self.link)
        self.outbox.retain(topic, payload)

    def _fill_window(self, link: Link) -> None:
        self.outbox.send(min(link.terms.window, MAX_WINDOW), self._send)

    def flush(self) -> None:
        if not self.link:
            return
        self._fill_window(self.link)
        # Reading must go on for confirmations, so a full outbox slows input by holding these back.
        if self._committed and self.outbox.queued_bytes < MAX_QUEUED_BYTES / 4:
            self.link.acknowledge(self._committed)
            self.unacknowledged -= len(self._committed)
            self._acknowledged_at = time.monotonic()
            self._committed, self._acknowledged_through = [], self._committed_through
            if not self.pings:
                self.ping()
        self.link.flush()
        if not self._congested:
            self._unsent_bytes = 0

    def send_marker(self) -> None:
        """While the end of the backlog has yet to be found."""
        if marker := self.hearing.next_marker():
            self.outbox.send_once(self.hearing.marker_topic, marker)
            self.flush()

    @property
    def is_backed_up(self) -> bool:
        return self.link is not None and (self._congested or len(self.outbox) > 2 * MAX_WINDOW)

    def receipt(self) -> Receipt:
        ids, self._uncommitted = self._uncommitted, []
        uncleared, self.outbox.uncleared_changes = self.outbox.uncleared_changes, {}
        number, group = self.deliveries.close_group()
        return Receipt(self.link, ids, number, group, self.deliveries.dropped_through, uncleared)

    def acknowledge(self, receipt: Receipt) -> None:
        """The only way to a PUBACK. Those of a lost connection are left to be redelivered."""
        if receipt.link is self.link:
            self._committed += receipt.ids
            self._committed_through = receipt.number
            if not self._committed:
                self._acknowledged_through = receipt.number
            self.flush()

    def ping(self) -> None:
        if self.link:
            self.pings.append((time.monotonic(), self._acknowledged_through))
            self.link.ping()

    def pause(self, paused: bool) -> None:
        if paused != self.paused:
            self.paused, self.heard_at = paused, time.monotonic()
            self._regulate()

    def on_open(self, link: Link) -> None:
        self.link = link
        self.heard_at = self._delivered_at = time.monotonic()
        self.deliveries.on_connect(link.terms.session_present)
        self._committed_through = self._acknowledged_through = self.deliveries.closed_through
        self.hearing.on_open(has_backlog=link.terms.session_present)
        self.on_dirty()
        if self.paused:
            self._regulate()

    def on_closed(self) -> None:
        self.link, self._congested, self.unacknowledged, self._unsent_bytes = None, False, 0, 0
        self._uncommitted, self._committed = [], []
        self.pings.clear()
        if self.outbox.is_flying_with(" ") and not self._shuns_spaces:
            self._hang_ups_on_spaces += 1
        self.outbox.recall()
        self.hearing.on_closed()

    def on_messages(self, batch: Batch) -> None:
        self._note_packet()
        self._delivered_at = self.heard_at
        if self.accepting:
            batch, ids = self.deliveries.admit(batch)
            self._uncommitted += ids
            self.unacknowledged += len(ids)
            self.hearing.on_messages(batch)

    def on_confirmed(self, confirmations: list[tuple[int, int]]) -> None:
        self._note_packet()
        for packet_id, code in confirmations:
            topic = self.outbox.confirm(packet_id, refused=code >= REFUSED)
            if " " in topic:
                self._hang_ups_on_spaces = 0
            if code >= REFUSED:
                self._drop(
                    topic, f"the broker refused it with code {code:#x}; check its ACL and quota"
                )
        self.on_dirty()
        self.flush()

    def on_pong(self) -> None:
        self._note_packet()
        if not self.pings:
            return
        sent_at, proven = self.pings.popleft()
        if sent_at > self._delivered_at + QUIET and not self.unacknowledged:
            self.deliveries.expected.clear()
        if sent_at > max(self._delivered_at, self._acknowledged_at) and not self.unacknowledged:
            self.hearing.on_nothing_more(sent_at)
        if self.deliveries.prove(proven):
            self.on_dirty()
        if proven < self._acknowledged_through and not self.pings:
            self.ping()
            self.flush()

    def on_congestion(self, congested: bool) -> None:
        self._congested, self.heard_at = congested, time.monotonic()
        self._regulate()

    def _note_packet(self) -> None:
        self.heard_at = time.monotonic()
        if self.accepting:  # or else messages are being passed over
            self.hearing.on_packet()

    def _regulate(self) -> None:
        if self.link:
            self.link.set_reading(not (self.paused or self._congested))

    def _send(self, topic: str, payload: bytes, retain: bool, qos: int = 1) -> int | None:
        assert self.link
        terms = self.link.terms
        retain = retain and terms.retain_available
        if self._shuns_spaces and " " in topic:
            self._drop(topic, _NO_SPACES)
        elif terms.max_packet and len(topic.encode()) + len(payload) + 10 > terms.max_packet:
            self._drop(topic, f"the broker takes packets of at most {terms.max_packet} bytes")
        elif qos and terms.max_qos:
            return self.link.send_confirmed(topic, payload, retain)
        else:
            self.link.send([topic], [payload], retain)
        return None

    def _drop(self, topic: str, why: str, count: int = 1) -> None:
        self.dropped += count
        self._warn(why, "could not publish to %r: %s", topic, why)
