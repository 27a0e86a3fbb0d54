"""Publishing what changes in the quiet, and forgetting entities that have gone."""

import asyncio
import time
from collections.abc import Callable

from streamfilter.durations import SECOND
from streamfilter.messages.filter import Filter
from streamfilter.messages.pipeline import Pipeline
from streamfilter.mqtt.session import Session

TICK = 0.1
SLICE = 0.005  # the seconds of work between chances to read
FORGETTING_GRACE = 600.0  # seconds
FORGOTTEN_A_TICK = 2000


class Timer:
    def __init__(
        self,
        pipeline: Pipeline,
        session: Session,
        now: Callable[[], float],
        on_dirty: Callable[[], None],
    ) -> None:
        self._pipeline, self._session, self._now, self._on_dirty = pipeline, session, now, on_dirty

    async def run(self) -> None:
        while True:
            await asyncio.sleep(TICK)
            for active in list(self._pipeline.filters.values()):
                await self._tick(active)

    async def _tick(self, active: Filter) -> None:
        """Look at the entities that are due, in slices short enough not to delay messages."""
        session = self._session
        session.hearing.check()
        self._forget_expired(active)
        rows, size = active.publications.due(self._now()), 8
        while len(rows) and self._pipeline.filters.get(active.plan.name) is active:
            if session.is_backed_up:
                await asyncio.sleep(0.01)
                continue
            began = time.perf_counter()
            session.hearing.check()
            self._pipeline.tick(active.plan.name, rows[:size], self._now())
            session.flush()
            rows = rows[size:]
            size = max(1, min(2 * size, int(size * SLICE / (time.perf_counter() - began))))
            await asyncio.sleep(0)
        session.flush()

    def _forget_expired(self, active: Filter) -> None:
        # After an outage, an entity that seems quiet may only have gone unheard.
        grace = min(active.plan.settings.forget_after / SECOND, FORGETTING_GRACE)
        since = self._session.hearing.caught_up_at
        if since and time.monotonic() >= since + grace and not self._session.is_backed_up:
            expired = active.expired(self._now())[:FORGOTTEN_A_TICK]
            if len(expired):
                self._pipeline.forget(active.plan.name, expired, self._now())
                self._on_dirty()
