"""The engine's changes of state, as messages."""

from typing import Any

import msgspec

from streamfilter.durations import SECOND
from streamfilter.engine.engine import Engine
from streamfilter.engine.reports import Updates
from streamfilter.engine.telling import Told, news_in
from streamfilter.messages.publishing.encode import UNKNOWN_STATE


class ChangeMessage(msgspec.Struct, rename={"old": "from", "new": "to"}, gc=False):
    entity: str
    old: str
    new: str
    time: float  # in epoch seconds
    lasted: float


class ChangeLog:
    """Each change is told once. A log with a `key` of its own is not stored, and tells more."""

    def __init__(self, engine: Engine, key: str = "told") -> None:
        self._entities, self.key, self._is_stored = engine.entities, key, key == "told"
        self._states = [*engine.model.published.names, UNKNOWN_STATE]
        engine.tell_changes()
        if not self._is_stored:
            self._entities.add_array(key, dtype=Told.dtype)

    def news(self, updates: Updates) -> list[ChangeMessage]:
        told: Any = self._entities.arrays[self.key]
        found: Any = news_in(updates, told, with_first=not self._is_stored)
        if not len(found):
            return []
        if self._is_stored:
            self._entities.note_change(updates.rows[found["event"]])
        names, states = updates.readings.entities, self._states
        return [
            ChangeMessage(names[event], states[old], states[new], time / SECOND, lasted / SECOND)
            for event, old, new, time, lasted in found.tolist()
        ]
