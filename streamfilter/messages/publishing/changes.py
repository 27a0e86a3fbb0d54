"""The engine's changes of state, as messages."""

import math

import msgspec
import numpy as np

from streamfilter.durations import SECOND
from streamfilter.engine.reports import UNKNOWN, Updates


class ChangeMessage(msgspec.Struct, rename={"old": "from", "new": "to"}):
    entity: str
    old: str
    new: str
    time: float  # in epoch seconds
    lasted: float


class ChangeLog:
    """A projection or a late reading goes over the same time again; each change is told once."""

    def __init__(self, states: list[str]) -> None:
        """The last of `states` is what a stale entity says."""
        self._states = states
        self.latest: dict[str, tuple[int, float]] = {}  # each entity's state, and since when

    def news(self, updates: Updates, *, with_first: bool = False) -> list[ChangeMessage]:
        """`with_first` counts an entity's first state, as a change from unknown."""
        changes, summaries = updates.changes, updates.reports.summaries
        found = list(
            zip(*(changes[field].tolist() for field in ("event", "state", "time")), strict=True)
        )
        # What has been told stands. If a late reading leaves another state, that is a change now.
        found += [
            (event, int(summaries["state"][event]), float(summaries["time"][event]))
            for event in np.flatnonzero(summaries["due"] == -math.inf).tolist()
        ]
        messages = []
        for event, state, time in sorted(found, key=lambda change: change[0]):
            entity = updates.readings.entities[event]
            before, since = self.latest.setdefault(entity, (UNKNOWN if with_first else state, time))
            if state != before and time >= since:
                self.latest[entity] = state, time
                old, new = self._states[before], self._states[state]
                messages.append(
                    ChangeMessage(entity, old, new, time / SECOND, (time - since) / SECOND)
                )
        return messages
