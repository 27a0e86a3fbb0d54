"""What a filter's arrays hold and what they mean. It is stored beside them, in place of a model."""

import math
from typing import Any

import msgspec
import numpy as np

from streamfilter.engine.cells import Cell
from streamfilter.engine.context import Memory
from streamfilter.engine.events import Event
from streamfilter.engine.holds import Hold
from streamfilter.engine.lookback import Slot
from streamfilter.engine.pending import Link, Queue
from streamfilter.engine.records import Record
from streamfilter.engine.settings import Settings
from streamfilter.engine.switching import Track
from streamfilter.engine.telling import Told
from streamfilter.engine.timeline import Timeline
from streamfilter.hmm.model import Hmm

# The arrays whose items are records. All others hold float64.
RECORDS: dict[str, type[Record]] = {
    "timelines": Timeline,
    "cells": Cell,
    "holds": Hold,
    "memories": Memory,
    "tracks": Track,
    "slots": Slot,
    "queues": Queue,
    "events": Event,
    "told": Told,
}
RINGS = ("slots", "filtered", "scores")


def dtype_of(key: str) -> np.dtype[Any]:
    return RECORDS[key].dtype if key in RECORDS else np.dtype("<f8")


class Meaning(msgspec.Struct):
    """Of an input column."""

    channel: str
    part: str  # the state that it scores, in a channel with a column for each
    kind: str  # values of different kinds cannot stand for each other
    words: list[str]  # what the values 0, 1… stand for, unless they are plain numbers
    hold: float
    reduce: str


class SignalMeaning(msgspec.Struct):
    name: str
    operation: str
    source: str


class Layout(msgspec.Struct):
    states: list[str]
    groups: list[str]  # the name under which each state is published
    step: float
    columns: list[Meaning]
    lag: int
    stamped: bool
    fields: dict[str, list[tuple[str, str]]]  # each record's names and types, in order
    signals: list[SignalMeaning] = []
    rules: int = 0
    keeps_projection: bool = False

    @property
    def stored_copies(self) -> int:
        return 1 + self.stamped

    @property
    def copies(self) -> int:
        return self.stored_copies + self.stamped + self.keeps_projection

    @property
    def published(self) -> list[str]:
        return list(dict.fromkeys(self.groups))

    def place_shapes(self) -> dict[str, tuple[int, ...]]:
        """What each copy of an entity has."""
        columns, states, slots = len(self.columns), len(self.states), self.lag and self.lag + 1
        return {
            "timelines": (),
            "cells": (columns,),
            "holds": (columns if self.step else 0,),
            "memories": (len(self.signals),),
            "tracks": (),
            "beliefs": (states,),
            "slots": (slots,),
            "filtered": (slots, states),
            "scores": (slots, states),
        }

    def row_shapes(self, *, stored: bool = False) -> dict[str, tuple[int, ...]]:
        """What each entity has, in memory or in the store."""
        copies = self.stored_copies if stored else self.copies
        shapes = {key: (copies, *shape) for key, shape in self.place_shapes().items()}
        return shapes | {"arrivals": (), "told": (), "queues": (int(self.stamped),)}

    def row_bytes(self) -> int:
        return sum(math.prod(s) * dtype_of(key).itemsize for key, s in self.row_shapes().items())

    def event_bytes(self) -> int:
        """Of one that waits in a queue."""
        return Event.dtype.itemsize + Link.dtype.itemsize + 8 * len(self.columns)


def current_fields() -> dict[str, list[tuple[str, str]]]:
    return {
        key: [(name, record.dtype[name].str) for name in record.dtype.names or ()]
        for key, record in RECORDS.items()
    }


def layout_of(model: Hmm, settings: Settings) -> Layout:
    columns = [
        Meaning(c.name, part, c.sensor.kind, list(c.sensor.words), c.sensor.hold, c.sensor.reduce)
        for c in model.channels.values()
        for part in (model.published.names if c.width > 1 else [""])
    ]
    return Layout(
        model.hidden_names,
        [model.published.names[group] for group in model.group_of],
        model.step,
        columns,
        settings.lag,
        settings.late is not None,
        current_fields(),
        [SignalMeaning(each.name, each.operation, each.source) for each in model.context.signals],
        len(model.context.rules),
        bool(model.step and (model.context.signals or model.context.reads_clock)),
    )
