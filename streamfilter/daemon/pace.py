"""When to save what has changed, and when to sync it. Each sync wears the disk."""

import asyncio
import math
import time

from streamfilter.mqtt.link import Link
from streamfilter.mqtt.session import Session

REST = 0.02  # seconds between saves, in which messages have the processor to themselves
PAUSE = 5.0  # between syncs, at most
GROWTH = 8  # of the pause, from one sync to the next
USUAL_ROOM = 8  # for unacknowledged messages; the smallest usual window is 10
PROMPT = 0.1  # a message that follows an acknowledgement this soon may have waited for it
WARINESS = 3600.0  # then the window is taken to be no larger than it has been seen to be


class Pace:
    def __init__(self, session: Session) -> None:
        self._session, self._due = session, asyncio.Event()
        self._timers: dict[str, asyncio.TimerHandle] = {}
        self._saved_at = self._synced_at = self._released_at = self._wary_until = -math.inf
        self._link: Link | None = None
        self._most_at_once = 0  # that this link has left unacknowledged
        self._pause = 0.0

    def wake(self) -> None:
        """Something may need saving. That is best done just after a message, not before one."""
        now, session = time.monotonic(), self._session
        if session.link is not self._link:
            self._link, self._most_at_once = session.link, 0
        self._most_at_once = max(self._most_at_once, session.unacknowledged)
        if session.unacknowledged and now < self._released_at + PROMPT:
            self._wary_until = now + WARINESS
        is_filling = session.unacknowledged >= max(self._room(), self._most_at_once * 3 // 4)
        if now > self._saved_at + REST or is_filling:
            self._due.set()
        elif "rest" not in self._timers:
            self._wake_in("rest", REST * 2)

    async def wait(self) -> None:
        await self._due.wait()

    def note_save(self) -> None:
        self._due.clear()
        self._saved_at = time.monotonic()
        while self._timers:
            self._timers.popitem()[1].cancel()

    def can_wait(self) -> bool:
        """Whether acknowledgements can wait longer for their sync."""
        if self._session.unacknowledged >= self._room() or self._session.hearing.search:
            return False
        left = self._synced_at + self._pause - time.monotonic()
        if left > 0:
            self._wake_in("pause", left + 0.01)
        return left > 0

    def note_sync(self) -> None:
        """Call it before acknowledging."""
        now, waiting = time.monotonic(), self._session.unacknowledged
        elapsed, self._synced_at = now - self._synced_at, now
        if elapsed > max(self._pause, 10 * PROMPT) and 0 < waiting == self._most_at_once:
            self._released_at = now
        # The end of a burst, and the first messages after a start, do not wait long.
        self._pause = min(GROWTH * elapsed, PAUSE) if elapsed < math.inf else 0.0

    def _room(self) -> int:
        """No broker says how many messages may go unacknowledged; its own limit is a hint."""
        link = self._session.link
        room = min(USUAL_ROOM, link.terms.window - 2) if link else 0
        return max(
            min(room, self._most_at_once) if time.monotonic() < self._wary_until else room, 1
        )

    def _wake_in(self, purpose: str, seconds: float) -> None:
        self._timers[purpose] = asyncio.get_running_loop().call_later(seconds, self._due.set)
