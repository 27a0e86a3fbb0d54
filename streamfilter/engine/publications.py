"""What was last published of each entity, what is news, and when to look again. Not stored."""

import math
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamfilter.engine.engine import Engine
from streamfilter.engine.records import Int16, Record, Table
from streamfilter.engine.reports import (
    STATE_BASE,
    Reports,
    Sections,
    Updates,
    median_until,
)
from streamfilter.engine.until import seconds_into_step
from streamfilter.hmm.jit import Bytes, Floats, Ints, fused_kernel, kernel, pinned

RESOLUTION = 1e-6


class Cause(IntEnum):
    MESSAGE = 0
    TIMER = 1
    REQUEST = 2
    UNHEARD = 3  # the timer, while readings may be on their way; nothing is news


# Bits of what is news.
NEW_BELIEF, NEW_STATE, FIRST_STATE, IMPOSSIBLE = 1, 2, 4, 8


class Publication(Record):
    reported: Int16  # the state in the latest report
    published: Int16  # the one on the state topic
    due: float


class Published(NamedTuple):
    publications: Table[Publication]
    published_beliefs: NDArray[Any]
    published_times: NDArray[Any]  # the logarithm of each median of `until`


class Publications:
    def __init__(self, engine: Engine) -> None:
        self._entities, self._min_change = engine.entities, float(engine.settings.min_change)
        self._step = float(engine.model.step)
        compares = engine.model.step or self._min_change
        states = len(engine.model.published) if compares else 0
        self._sections, timed = engine.sections, len(engine.settings.until) if compares else 0
        self._entities.add_array("published_times", timed, dtype=np.float32)
        self._entities.add_array("publications", dtype=Publication.dtype)
        self._entities.add_array("published_beliefs", states, dtype=np.float32)

    def news(self, updates: Updates, cause: Cause) -> Bytes:
        """Say which reports need publishing, and take them as published."""
        arrays: Any = self._entities.arrays
        news = np.zeros(len(updates.rows), np.uint8)
        last = Published._make(map(arrays.get, Published._fields))
        at, least = self._sections, self._min_change
        _find_news(updates.rows, updates.reports, at, int(cause), least, self._step, last, news)
        return news

    def due(self, now: float) -> Ints:
        """The rows that the timer should project. Those that are free may be among them."""
        return np.flatnonzero(self._entities.used("publications")["due"] <= now)

    def living(self, rows: Ints) -> Ints:
        living = self._entities.names[rows].astype(np.bool_)
        self._entities.arrays["publications"]["due"][rows[~living]] = math.inf
        return rows[living]

    def look_again(self) -> None:
        self._entities.used("publications")["due"] = 0

    def publish_again(self) -> None:
        """Make every entity's state news."""
        self._entities.used("publications")["published"] = 0
        self.look_again()


@pinned
@kernel
def _find_news(
    rows: Ints,
    reports: Reports,
    at: Sections,
    cause: int,
    min_change: float,
    step: float,
    published: Published,
    news: Bytes,
) -> None:
    for i in range(len(rows)):
        summary, numbers = reports.summaries[i], reports.numbers[i]
        if not summary.step:
            continue
        last, state = published.publications[rows[i]], summary.state + STATE_BASE
        belief, times = published.published_beliefs[rows[i]], published.published_times[rows[i]]
        if cause == Cause.UNHEARD and last.reported:
            last.reported, last.due = state, summary.due
            continue
        moved, into = 0.0, seconds_into_step(summary.time, step) if len(times) else 0.0
        for j in range(len(belief)):
            moved = max(moved, abs(numbers[j] - belief[j]))
        for j in range(len(times)):  # by a share of itself
            moved = max(moved, abs(_log_median(numbers, at, j, into) - times[j]))
        if cause == Cause.TIMER:
            worthy = moved >= max(min_change, RESOLUTION)
        else:
            worthy = moved >= min_change or cause == Cause.REQUEST
        if worthy or state != last.reported:
            for j in range(len(belief)):
                belief[j] = numbers[j]
            for j in range(len(times)):
                times[j] = _log_median(numbers, at, j, into)
            # A restart is no reason to publish a belief.
            if cause == Cause.MESSAGE or cause == Cause.REQUEST or last.reported:
                news[i] |= NEW_BELIEF
        last.reported, last.due = state, summary.due
        # An overdue report is behind the timer's, so its state could be a step backwards.
        if state != last.published and summary.due > -math.inf and cause != Cause.UNHEARD:
            news[i] |= NEW_STATE if last.published else NEW_STATE | FIRST_STATE
            last.published = state
        if cause == Cause.MESSAGE and summary.surprise == math.inf:
            news[i] |= IMPOSSIBLE


@fused_kernel
def _log_median(numbers: Floats, at: Sections, target: int, into: float) -> float:
    """From the start of the step, for the time that passes in it is no news."""
    left = min(median_until(numbers, at, target), 1e30)
    return float(np.float32(math.log1p(left + into if left else 0.0)))
