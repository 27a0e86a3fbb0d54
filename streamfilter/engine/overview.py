"""A filter's entities at a glance: states, risk and recent past. None of it is stored."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamfilter.engine.engine import Engine
from streamfilter.engine.publications import FIRST_STATE, NEW_BELIEF
from streamfilter.engine.records import Int16, Record, Table
from streamfilter.engine.reports import (
    STATE_BASE,
    UNKNOWN,
    Reports,
    Sections,
    Updates,
    median_until,
)
from streamfilter.hmm.forward import copy
from streamfilter.hmm.jit import Bytes, Floats, Ints, kernel, pinned

TRAIL_NUMBERS = 100_000
SURPRISE_EDGES = np.array([0.0, 0.5, 1, 2, 4, 8, 16, 32, 64, 128])


class Mark(Record):
    row: int = -1
    time: float
    state: Int16


class Trail(NamedTuple):
    """A ring of the latest published beliefs, which all entities share."""

    marks: Table[Mark]
    beliefs: Floats
    written: Ints  # one number


class Surprises(NamedTuple):
    counts: Ints  # in each bucket
    total: Floats  # one number


class Overview:
    def __init__(self, engine: Engine) -> None:
        self._entities, self._sections = engine.entities, engine.sections
        self._states = states = len(engine.model.published)
        length = TRAIL_NUMBERS // (3 + states)
        self._trail = Trail(Mark.table(length), np.zeros((length, states)), np.zeros(1, np.int64))
        self.surprises = Surprises(np.zeros(len(SURPRISE_EDGES) + 1, np.int64), np.zeros(1))
        at = engine.sections
        self.orders = ["reach"] * (at.reach < at.until) + ["until"] * (at.until < at.smoothed)
        self._entities.add_array("ranks", len(self.orders), dtype=np.float32)  # least is foremost

    def note(self, updates: Updates, news: Bytes, *, of_messages: bool) -> None:
        ranks, reports = self._entities.arrays["ranks"], updates.reports
        _note(
            updates.rows,
            reports,
            self._sections,
            news,
            ranks,
            self._trail,
            self.surprises,
            of_messages,
        )

    def history(self, row: int) -> tuple[Table[Mark], Floats]:
        marks, beliefs, written = self._trail
        order = np.roll(np.arange(len(marks)), -int(written[0] % len(marks)))
        own = order[marks["row"][order] == row]
        return marks[own], beliefs[own]

    def forget(self, rows: Ints) -> None:
        marked = self._trail.marks["row"]
        marked[np.isin(marked, rows)] = -1

    def census(self) -> list[int]:
        """How many entities are in each state, and last how many are unknown."""
        counts = np.bincount(self._reported(), minlength=STATE_BASE + self._states)
        return [*counts[STATE_BASE:].tolist(), int(counts[STATE_BASE + UNKNOWN])]

    def seen(self, among: Ints | None = None) -> Ints:
        """The rows that have been reported on, which is every entity soon after a start."""
        states = self._reported()
        return np.flatnonzero(states != 0) if among is None else among[states[among] != 0]

    def in_state(self, rows: Ints, state: int) -> Ints:
        """A state past the model's is unknown."""
        wanted = (state if state < self._states else UNKNOWN) + STATE_BASE
        return np.extract(self._reported()[rows] == wanted, rows)

    def foremost(self, rows: Ints, count: int, order: str | None = None) -> Ints:
        """By one of `orders`, or by the first: the highest `reach`, or the soonest `until`."""
        if not self.orders or count == 0:
            return rows[:count]
        safety = self._entities.arrays["ranks"][rows, self.orders.index(order) if order else 0]
        if count < len(rows):
            kept = np.flatnonzero(safety <= np.partition(safety, count - 1)[count - 1])
            rows, safety = rows[kept], safety[kept]
        return rows[np.argsort(safety, kind="stable")[:count]]

    def _reported(self) -> Ints:
        return self._entities.used("publications")["reported"]


@pinned
@kernel
def _note(
    rows: Ints,
    reports: Reports,
    at: Sections,
    news: Bytes,
    ranks: NDArray[Any],
    trail: Trail,
    surprises: Surprises,
    of_messages: bool,
) -> None:
    for i in range(len(rows)):
        summary, numbers = reports.summaries[i], reports.numbers[i]
        if not summary.step:
            continue
        rank = ranks[rows[i]]
        if at.reach < at.until:
            rank[0] = 0
            for chance in numbers[at.reach : at.until]:
                rank[0] = min(rank[0], -chance)
        if at.until < at.smoothed:  # what is there already needs no waiting for
            rank[-1] = min(median_until(numbers, at, 0), 1e30) or math.inf
        if news[i] & (NEW_BELIEF | FIRST_STATE):
            slot = trail.written[0] % len(trail.marks)
            mark = trail.marks[slot]
            mark.row, mark.time, mark.state = rows[i], summary.time, summary.state
            copy(numbers[at.belief : at.predictions], trail.beliefs[slot])
            trail.written[0] += 1
        if of_messages and summary.surprise < math.inf:
            bucket = 0
            while bucket < len(SURPRISE_EDGES) and summary.surprise > SURPRISE_EDGES[bucket]:
                bucket += 1
            surprises.counts[bucket] += 1
            surprises.total[0] += min(max(summary.surprise, 0.0), 1e6)
