"""Whether everything that is sent is being heard: deaf, then catching up, then hearing."""

import logging
import time
from typing import Protocol

from streamfilter.clock import uptime
from streamfilter.engine.gaps import Trust
from streamfilter.mqtt.backlog import USUAL_QUEUE, BacklogSearch
from streamfilter.mqtt.link import Batch

log = logging.getLogger(__name__)

QUIET = 2.0  # seconds after which a broker has sent all that it had ready
LONGEST_SEARCH = 600.0
MARKER_STRIKES = 2  # some brokers hang up on a client that publishes where it may not


class Receiver(Protocol):
    def on_messages(self, batch: Batch) -> None: ...

    def on_deaf(self, seconds_ago: float) -> None: ...

    def on_reconnected(self, *, has_backlog: bool) -> bool:
        """Returns whether anything hangs on finding the end of what the broker has ready."""

    def on_caught_up(self, trust: Trust) -> None: ...


class Hearing:
    def __init__(self, receiver: Receiver, marker_topic: str) -> None:
        self.search: BacklogSearch | None = None  # while catching up
        self.caught_up_at: float | None = None  # by time.monotonic, while hearing
        self.patience = float("inf")  # seconds; pings are answered more often than this
        self._receiver, self.marker_topic = receiver, marker_topic
        self._packet_at = self._checked_at = uptime()
        self._is_stalled = False
        self._strikes = 0

    @property
    def silence(self) -> float:
        """Seconds since the broker was last heard."""
        return uptime() - self._packet_at

    def on_open(self, *, has_backlog: bool) -> None:
        self._packet_at = self._checked_at = uptime()
        self._is_stalled = False
        self.search = BacklogSearch(self.marker_topic)
        if not self._receiver.on_reconnected(has_backlog=has_backlog):
            self._catch_up()

    def next_marker(self) -> bytes | None:
        """To send, if one is needed and allowed. Call it once the subscriptions are in place."""
        marker = self.search.next_marker() if self.search else None
        return marker if self._strikes < MARKER_STRIKES else None

    def on_closed(self) -> None:
        if self.search and self.search.markers_sent == 1:
            self._strikes += 1
        if self.search or self.caught_up_at:
            self.search = self.caught_up_at = None
            self._receiver.on_deaf(self.silence)
        self._is_stalled = False

    def check(self) -> None:
        """A process that is frozen, or has stopped reading, is as deaf as one without a link."""
        before, self._checked_at = self._checked_at, uptime()
        is_deaf = self.silence > self.patience or self._checked_at - before > self.patience / 2
        if (self.search or self.caught_up_at) and is_deaf:
            log.warning("nothing was read from the broker for %.0f s", self.silence)
            self.on_closed()
            self._is_stalled = True
        elif self.search and time.monotonic() > self.search.began + LONGEST_SEARCH:
            log.warning("found no end to the backlog; let this client use %s", self.marker_topic)
            self._catch_up()

    def on_packet(self) -> None:
        self.check()
        if self._is_stalled:
            self.on_open(has_backlog=True)
        self._packet_at = uptime()

    def on_messages(self, batch: Batch) -> None:
        if self.search and (end := self.search.end_in(batch)) is not None:
            self._receiver.on_messages(batch.part(slice(end)))
            self._strikes = 0
            self._catch_up()
            batch = batch.part(slice(end + 1, None))
        self._receiver.on_messages(batch)

    def on_nothing_more(self, asked_at: float) -> None:
        """A ping came back with no delivery before it, though the broker had room for more.

        That is the evidence where the markers are not allowed through.
        """
        if self.search and self.search.markers_sent and asked_at > self.search.began + QUIET:
            self._catch_up()

    def _catch_up(self) -> None:
        assert self.search
        search, self.search, self.caught_up_at = self.search, None, time.monotonic()
        if search.has_overflowed or search.delivered >= USUAL_QUEUE:
            log.warning(
                "the backlog of %s messages may have overflowed the broker's queue, which %s",
                f"{search.delivered:,}",
                "seems to have been full, so every hold has ended; give it more room"
                if search.has_overflowed
                else "is longer than usual, but its limit is not known here",
            )
        self._receiver.on_caught_up(search.trust)
