"""Times when the daemon could not hear. A hold claims that a change would have been heard."""

import math
from collections.abc import Iterator
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamfilter.durations import MINUTE
from streamfilter.engine.engine import Engine
from streamfilter.engine.events import ABSENT, Event, Kind, Readings
from streamfilter.engine.reports import Updates
from streamfilter.engine.runs import HEAD
from streamfilter.engine.screening import MAX_AHEAD
from streamfilter.hmm.jit import Ints

BRIEF = MINUTE  # in a gap no longer than this, or than a step, arrival is near enough the truth


class Trust(IntEnum):
    """Which holds outlive a gap. An assured value came at QoS 1, which the broker keeps."""

    NONE = 0
    STAMPED = 1  # and assured
    ASSURED = 2


def cut_holds(
    engine: Engine, since: float, trust: Trust, only: list[str] | None = None
) -> Iterator[Updates]:
    rows = engine.entities.living() if engine.model.step else np.empty(0, np.int64)
    if only is not None:
        rows = np.intersect1d(rows, engine.entities.rows.find(only))
    for start in range(0, len(rows), engine.batch_size):
        some = rows[start : start + engine.batch_size]
        holds, columns = _in_force(engine, some, since)
        columns &= ~holds["assured"] | (
            np.where(holds["stamped"], Trust.STAMPED, Trust.ASSURED) > trust
        )
        if columns.any():
            yield _apply(engine, Kind.GAP, some, columns, since)


class Backlog:
    """What the broker kept during a gap, which ended when the connection was made."""

    def __init__(self, engine: Engine, began: float, ended: float) -> None:
        self._engine, self.began, self.ended = engine, began, ended
        self.is_long = ended - began > max(BRIEF, engine.model.step)
        self._suspended: set[int] = set()

    def date(self, readings: Readings) -> Iterator[Updates]:
        """Run before applying them: it gives each the arrival that fits it best."""
        engine, events = self._engine, readings.events
        rows = engine.entities.rows.find(readings.entities)
        is_stamped = ~np.isnan(events["stamp"])
        if is_stamped.any():  # had we been there, it would have come with its usual delay
            delays = np.where(rows < 0, 0, engine.entities.by_place("queues")["to_clock"][rows])
            usual = events["stamp"] + delays
            earliest = np.fmax(self.began, events["stamp"]) - MAX_AHEAD
            fits = (usual >= earliest) & (usual <= events["arrival"])
            events["arrival"][fits] = usual[fits]
        if not engine.model.step:
            return
        if self.is_long:
            events["arrival"][~is_stamped], events["undated"][~is_stamped] = self.ended, True
        yield from self._suspend(rows[~is_stamped & ~events["retained"] & (rows >= 0)])

    def _suspend(self, rows: Ints) -> Iterator[Updates]:
        """These entities changed at some unknown time, so nothing unstamped held in the gap."""
        rows = np.array(sorted(set(rows.tolist()) - self._suspended), np.int64)
        self._suspended.update(rows.tolist())
        holds, columns = _in_force(self._engine, rows, self.began)
        columns &= ~holds["stamped"]
        if columns.any():
            yield _apply(self._engine, Kind.GAP, rows, columns, self.began)
            yield _apply(self._engine, Kind.RESUME, rows, columns, self.ended)


def _in_force(engine: Engine, rows: Ints, time: float) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    """The entities' holds, and which of them last past that time."""
    entities = engine.entities
    holds = entities.arrays["holds"][rows, HEAD]
    to_clock = entities.arrays["queues"]["to_clock"][rows] if entities.layout.stamped else 0
    return holds, ~holds["cut"] & (holds["until"] + to_clock > time)


def _apply(engine: Engine, kind: Kind, rows: Ints, columns: NDArray[Any], time: float) -> Updates:
    concerned = columns.any(axis=1)
    events = Event.table(int(concerned.sum()), arrival=time, kind=kind)
    values = np.where(columns[concerned], math.nan, ABSENT)
    return engine.apply(Readings(engine.entities.names_of(rows[concerned]), events, values))
