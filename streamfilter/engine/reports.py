"""What comes out of the engine."""

from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from streamfilter.engine.events import Readings
from streamfilter.engine.records import Int16, Int32, Record, Table
from streamfilter.engine.settings import LEVELS, Settings
from streamfilter.hmm.jit import Bytes, Floats, Ints, fused_kernel

UNKNOWN = -1  # the state of a stale entity
STATE_BASE = 1 - UNKNOWN  # is added to states, so that a fresh row's zero means none


class Summary(Record):
    time: float
    step: int  # 0 where there is nothing to report
    state: Int16
    since: float
    surprise: float
    due: float  # when to look again, by the daemon's clock; -inf if the report is already behind
    smoothed_step: int


class Change(Record):
    event: Int32  # the one that brought it to light
    before: Int16  # below UNKNOWN for an entity's first state
    state: Int16
    time: float


class Sections(NamedTuple):
    """Where each part starts in a report's numbers. All are of published states."""

    belief: int
    predictions: int  # by horizon, then state
    reach: int  # by horizon, then each state of `reach`
    until: int  # by each state of `until`, then level
    smoothed: int
    path: int  # padded with -1
    end: int

    def beliefs_in(self, numbers: Floats) -> Floats:
        return numbers[:, self.belief : self.predictions]


def sections_of(states: int, settings: Settings) -> Sections:
    horizons, lag = len(settings.horizons), settings.lag
    reach = states * (1 + horizons)
    until = reach + horizons * len(settings.reach)
    smoothed = until + len(settings.until) * len(LEVELS)
    path = smoothed + (states if lag else 0)
    return Sections(0, states, reach, until, smoothed, path, path + (lag + 1 if lag else 0))


@fused_kernel
def median_until(numbers: Floats, at: Sections, target: int) -> float:
    return float(numbers[at.until + target * len(LEVELS) + 1])


class Reports(NamedTuple):
    summaries: Table[Summary]
    numbers: Floats


class Updates(NamedTuple):
    """One row for each event, but for the changes."""

    readings: Readings  # less the values that did not count
    rows: Ints  # -1 where there is no such entity
    outcomes: Bytes
    reports: Reports
    changes: Table[Change]  # of state, if the engine was asked for them

    @classmethod
    def joined(cls, parts: list["Updates"]) -> "Updates":
        """Without their changes."""
        if len(parts) == 1:
            return parts[0]
        readings, rows, outcomes, reports, changes = zip(*parts, strict=True)
        names, *arrays = zip(*readings, strict=True)
        return cls(
            Readings(list(chain.from_iterable(names)), *map(_joined, arrays)),
            _joined(rows),
            _joined(outcomes),
            Reports._make(map(_joined, zip(*reports, strict=True))),
            changes[0][:0],
        )


def _joined(arrays: Sequence[Any]) -> Any:
    """numpy's own would compare the records' types, which takes longer than copying a few."""
    first, content = arrays[0], b"".join([array.tobytes() for array in arrays])
    return np.ndarray((sum(map(len, arrays)), *first.shape[1:]), first.dtype, content)
