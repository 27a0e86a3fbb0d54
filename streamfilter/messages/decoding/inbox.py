"""Where decoders leave one filter's share of a batch. A message may add any number of events."""

from typing import Any, NamedTuple

import numpy as np

from streamfilter.engine.events import ABSENT, Event, Readings


class Problem(NamedTuple):
    reason: str
    topic: str
    detail: str


class Inbox:
    def __init__(self, width: int) -> None:
        self.width = width
        # One of each for every event; the last two are packed.
        self.topics: list[str] = []
        self.entities: list[str] = []
        self.events, self.values = bytearray(), bytearray()
        self.problems: list[Problem] = []
        self.ignored = 0
        self.is_delayed = False  # messages may have been sent long before they arrive

    def keep_since(self, start: int, entity: str | None) -> None:
        """Of the events from that position on, drop all but one entity's."""
        for i in reversed(range(start, len(self.entities))):
            if self.entities[i] != entity:
                del self.entities[i], self.topics[i]
                for packed, size in (
                    (self.events, Event.dtype.itemsize),
                    (self.values, 8 * self.width),
                ):
                    del packed[i * size : (i + 1) * size]

    def keep_last_since(self, start: int) -> None:
        """Of the undated events from that position on, only each sensor's last value is left."""
        events = np.frombuffer(self.events, Event.dtype)
        values = np.ndarray((len(events), self.width), buffer=self.values)
        said: dict[str, Any] = {}
        for i in start + np.flatnonzero(events["undated"][start:])[::-1]:
            later = said.get(self.entities[i], False)
            said[self.entities[i]] = later | (values[i] != ABSENT)
            np.copyto(values[i], ABSENT, where=later)

    def take(self) -> tuple[Readings, list[str]]:
        """The readings so far and the topic of each."""
        events: Any = np.frombuffer(self.events, Event.dtype)
        values = np.ndarray((len(events), self.width), buffer=self.values)
        taken = Readings(self.entities, events, values), self.topics
        self.topics, self.entities, self.events, self.values = [], [], bytearray(), bytearray()
        return taken
