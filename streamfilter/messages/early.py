"""Readings stamped in the future, kept aside in case it is our own clock that is behind."""

import math
from collections import OrderedDict
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np

from streamfilter.durations import DAY
from streamfilter.engine.events import ABSENT, Event, Readings
from streamfilter.engine.screening import MAX_AHEAD
from streamfilter.hmm.model import Hmm
from streamfilter.hmm.values import BadValue

KEPT_FOR = DAY
MAX_VALUES = 300_000  # counting each reading as two more


class EarlyReading(msgspec.Struct, gc=False):
    filter: str
    entity: str
    stamp: float
    arrival: float
    assured: bool
    values: dict[str, Any]  # by sensor, as a payload would have them, so the model may change


class EarlyReadings:
    def __init__(self, stored: Iterable[tuple[int, EarlyReading]] = ()) -> None:
        self._kept = OrderedDict(stored)
        self._last_number = max(self._kept, default=0)
        self._size = sum(2 + len(reading.values) for reading in self._kept.values())
        self.unsaved: dict[int, EarlyReading | None] = {}  # None for one that has gone

    def keep(self, name: str, model: Hmm, readings: Readings) -> None:
        for entity, event, row in zip(*readings, strict=True):
            values = {
                c.name: c.show(row) for c in model.channels.values() if row[c.column] != ABSENT
            }
            stamp, arrival, assured = float(event.stamp), float(event.arrival), bool(event.assured)
            self._last_number += 1
            reading = EarlyReading(name, entity, stamp, arrival, assured, values)
            self._kept[self._last_number] = self.unsaved[self._last_number] = reading
            self._size += 2 + len(values)
            while True:
                number, oldest = next(iter(self._kept.items()))
                if self._size <= MAX_VALUES and oldest.arrival > arrival - KEPT_FOR:
                    break
                self._drop(number, oldest)

    def entities(self, name: str) -> set[str]:
        return {reading.entity for reading in self._kept.values() if reading.filter == name}

    def drop_contradicted(self, name: str, following: dict[str, float]) -> None:
        """Those that are stamped after their entity's next reading."""
        for number, reading in list(self._kept.items()):
            if reading.filter == name and reading.stamp > following.get(reading.entity, math.inf):
                self._drop(number, reading)

    def release(
        self, name: str, model: Hmm, step: float, now: float, only: set[str] | None
    ) -> Readings:
        """Those that were on time after all, if the clock was behind by `step`."""
        due = [
            (number, reading)
            for number, reading in self._kept.items()
            if reading.filter == name
            and (only is None or reading.entity in only)
            and reading.stamp <= min(reading.arrival + step, now) + MAX_AHEAD
        ]
        values = np.full((len(due), model.width), ABSENT)
        for row, (number, reading) in zip(values, due, strict=True):
            self._drop(number, reading)
            for sensor, value in reading.values.items():
                with suppress(KeyError, BadValue):  # the model has changed since
                    model.channels[sensor].of(row)[:] = model.channels[sensor].parse(value)
        stamps = np.array([reading.stamp for _, reading in due])
        assured = [reading.assured for _, reading in due]
        events = Event.table(
            len(due), stamp=stamps, arrival=np.minimum(stamps, now), assured=assured
        )
        return Readings([reading.entity for _, reading in due], events, values)

    def _drop(self, number: int, reading: EarlyReading) -> None:
        del self._kept[number]
        self._size -= 2 + len(reading.values)
        self.unsaved[number] = None
