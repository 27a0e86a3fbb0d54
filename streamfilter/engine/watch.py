"""What was last told of each entity, what is news, and when to look again. None of it is stored."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamfilter.engine.engine import Engine
from streamfilter.engine.events import BELIEF, DUE, STATE, STEP, SURPRISE, TIME, UNKNOWN, Updates
from streamfilter.hmm.forward import copy
from streamfilter.hmm.jit import Bytes, Floats, Ints, kernel

# Why a report was made.
MESSAGE, TIMER, REQUEST = range(3)
# Bits of what is news.
NEW_BELIEF, NEW_STATE, FIRST_TOLD, IMPOSSIBLE = 1, 2, 4, 8

# States are kept counted from FIRST_STATE, so that a fresh row's zero means "not looked at".
SEEN, TOLD = range(2)
FIRST_STATE = 1 - UNKNOWN
RESOLUTION = 1e-6
TRAIL_NUMBERS = 100_000
SURPRISE_EDGES = np.array([0.0, 0.5, 1, 2, 4, 8, 16, 32, 64, 128])


class Watch:
    def __init__(self, engine: Engine) -> None:
        self.entities, settings = engine.entities, engine.settings
        states = len(engine.model.states)
        self._min_change = float(settings.min_change)
        self._states = states
        # An entity's risk is its greatest `reach`.
        self._reach = BELIEF + states * (1 + len(settings.horizons))
        self._reach_end = self._reach + len(settings.horizons) * len(settings.reach)
        self.surprises = np.zeros(len(SURPRISE_EDGES) + 2)  # the count in each bucket, then the sum
        self._trail = np.zeros((TRAIL_NUMBERS // (3 + states), 3 + states))
        self._written = np.zeros(1, np.int64)
        self.entities.add_array("states", 2, dtype=np.int16)
        self.entities.add_array("due")
        self.entities.add_array("risk", dtype=np.float32)
        compares = engine.model.step or settings.min_change
        self.entities.add_array("published", states if compares else 0, dtype=np.float32)

    def news(self, updates: Updates, cause: int) -> bytes:
        """Note the reports as told, and say which of them need telling."""
        arrays, news = self.entities.arrays, np.zeros(len(updates.rows), np.uint8)
        _note(
            updates.rows,
            updates.reports,
            cause,
            self._min_change,
            (self._reach, self._reach_end),
            arrays["states"],
            arrays["due"],
            arrays["risk"],
            arrays["published"],
            self.surprises,
            self._trail,
            self._written,
            news,
        )
        return news.tobytes()

    def due(self, now: float) -> Ints:
        """The rows that the timer should project. Those that are free may be among them."""
        return np.flatnonzero(self.entities.used("due") <= now)

    def living(self, rows: Ints) -> Ints:
        names = self.entities.names
        living = np.array([bool(names[row]) for row in rows.tolist()], dtype=np.bool_)
        self.entities.arrays["due"][rows[~living]] = math.inf
        return rows[living]

    def tell_again(self) -> None:
        """Make every entity's state news."""
        self.entities.used("states")[:, TOLD] = 0
        self.entities.used("due")[:] = 0

    def history(self, row: int) -> Floats:
        """The entity's share of the latest published reports: time, state, then the belief."""
        trail = np.roll(self._trail, -int(self._written[0] % len(self._trail)), axis=0)
        return np.asarray(trail[trail[:, 0] == row + 1, 1:])

    def forget(self, rows: Ints) -> None:
        self._trail[np.isin(self._trail[:, 0], rows + 1), 0] = 0

    def census(self) -> list[int]:
        """How many entities are in each state, and last how many are unknown."""
        counts = np.bincount(
            self.entities.used("states")[:, SEEN], minlength=FIRST_STATE + self._states
        )
        return [*counts[FIRST_STATE:].tolist(), int(counts[FIRST_STATE + UNKNOWN])]

    def seen(self, among: Ints | None = None) -> Ints:
        """The rows that have been reported on, which is every entity soon after a start."""
        states = self.entities.used("states")[:, SEEN]
        return np.flatnonzero(states != 0) if among is None else among[states[among] != 0]

    def foremost(self, rows: Ints, count: int) -> Ints:
        """Those with the highest `reach`, or the first ones where it is not set."""
        if self._reach == self._reach_end or count == 0:
            return rows[:count]
        safety = -self.entities.arrays["risk"][rows]
        if count < len(rows):
            kept = np.flatnonzero(safety <= np.partition(safety, count - 1)[count - 1])
            rows, safety = rows[kept], safety[kept]
        return rows[np.argsort(safety, kind="stable")[:count]]


@kernel
def _note(
    rows: Ints,
    reports: Floats,
    cause: int,
    min_change: float,
    reach: tuple[int, int],
    states: NDArray[Any],
    due: Floats,
    risk: NDArray[Any],
    published: NDArray[Any],
    surprises: Floats,
    trail: Floats,
    written: Ints,
    news: Bytes,
) -> None:
    for i in range(len(rows)):
        row, report = rows[i], reports[i]
        if not report[STEP]:
            continue
        state, is_first = int(report[STATE]) + FIRST_STATE, states[row, SEEN] == 0
        moved = 0.0
        for j in range(published.shape[1]):
            moved = max(moved, abs(report[BELIEF + j] - published[row, j]))
        if cause == TIMER:
            worthy = moved >= max(min_change, RESOLUTION)
        else:
            worthy = moved >= min_change or cause == REQUEST
        if worthy or state != states[row, SEEN]:
            for j in range(published.shape[1]):
                published[row, j] = report[BELIEF + j]
            if cause != TIMER or not is_first:  # a restart is no reason to publish a belief
                news[i] |= NEW_BELIEF
            mark = trail[written[0] % len(trail)]
            mark[0], mark[1], mark[2] = row + 1, report[TIME], report[STATE]
            copy(report[BELIEF : BELIEF + len(mark) - 3], mark[3:])
            written[0] += 1
        states[row, SEEN], due[row] = state, report[DUE]
        # An overdue report is behind the timer's, so its state could be a step backwards.
        if state != states[row, TOLD] and report[DUE] > -math.inf:
            news[i] |= NEW_STATE if states[row, TOLD] else NEW_STATE | FIRST_TOLD
            states[row, TOLD] = state
        risk[row] = 0
        for chance in report[reach[0] : reach[1]]:
            risk[row] = max(risk[row], chance)
        if cause == MESSAGE and report[SURPRISE] == math.inf:
            news[i] |= IMPOSSIBLE
        elif cause == MESSAGE:
            bucket = 0
            while bucket < len(SURPRISE_EDGES) and report[SURPRISE] > SURPRISE_EDGES[bucket]:
                bucket += 1
            surprises[bucket] += 1
            surprises[-1] += min(max(report[SURPRISE], 0.0), 1e6)
