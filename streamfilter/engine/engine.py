"""One filter's entities, and the kernels that move them."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import repeat

import msgspec
import numpy as np

from streamfilter.engine import pending, timeline
from streamfilter.engine.entities import Entities
from streamfilter.engine.events import (
    ABSENT,
    BELIEF,
    IGNORED,
    KIND,
    PROBE,
    RETAINED,
    STAMP,
    TOO_MANY,
    UNSTAMPED,
    VALUES,
    Readings,
    Updates,
)
from streamfilter.engine.ordering import Timelines, admit
from streamfilter.engine.runs import HEAD, empty_runs
from streamfilter.engine.settings import Settings
from streamfilter.engine.tracker import follow, tracker_of
from streamfilter.hmm.jit import Bytes, Floats, Ints
from streamfilter.hmm.model import Hmm

RUNS_AT_ONCE = 4096  # few enough to stay in the processor's cache


class Applied(msgspec.Struct, tag=0, array_like=True, gc=False):
    rows: bytes
    events: bytes
    arrival: float
    named: dict[int, str]  # the rows that were given to new entities


class Forgotten(msgspec.Struct, tag=1, array_like=True, gc=False):
    rows: bytes


Change = Applied | Forgotten


class Engine:
    def __init__(self, model: Hmm, settings: Settings, *, report_all: bool = False) -> None:
        """With `report_all`, events that are not applied get a report too."""
        self.model, self.settings, self._report_all = model, settings, report_all
        self.stamped = settings.late is not None
        self.on_change: Callable[[Change], None] | None = None  # all that `redo` needs
        self.timing = timeline.timing_of(model, settings)
        self.tracker = tracker_of(model, settings)
        self.pool = np.zeros((1, pending.EVENT + VALUES + model.width))
        self._projection = np.zeros(timeline.CELLS + self.timing.cell_size * model.width)
        self._runs = empty_runs(RUNS_AT_ONCE, model.width)

        self.entities = Entities()
        records = 2 if self.stamped else 1
        self.entities.add_array("timelines", records, len(self._projection))
        self.entities.add_array("tracks", records, len(self.tracker.projection))
        self.entities.add_array("queues", pending.QUEUE_FIELDS if self.stamped else 1)

        states = len(model.states)
        self.report_width = BELIEF + states + self.tracker.forecasts.shape[1]
        self.report_width += states + settings.lag + 1 if settings.lag else 0

    def apply(self, readings: Readings, arrival: float) -> Updates:
        """Apply events in order. Values that turn out not to count are made absent in them."""
        rows, outcomes, named = self.place(readings)
        if self.on_change and len(rows):
            self.on_change(Applied(rows.tobytes(), readings.events.tobytes(), arrival, named))
        reports = self._run(rows, readings.events, arrival, outcomes)
        if named:
            self._release_unused(list(named))
        return Updates(readings.entities, rows, outcomes, reports)

    def project(self, rows: Ints, now: float) -> Updates:
        """Report on entities as they would be at `now`, changing nothing."""
        events, outcomes = self._probes(len(rows))
        names = [self.entities.names[row] for row in rows.tolist()]
        return Updates(names, rows, outcomes, self._run(rows, events, now, outcomes))

    def forget(self, rows: Ints) -> None:
        if self.on_change and len(rows):
            self.on_change(Forgotten(rows.tobytes()))
        if self.stamped:
            pending.clear_queues(self.pool, self.entities.arrays["queues"], rows)
        self.entities.remove(rows)

    def expired(self, now: float) -> Ints:
        """The rows that `forget_after` has run out for."""
        if self.settings.forget_after == math.inf:
            return np.empty(0, np.int64)
        arrived = self.entities.used("queues")[:, pending.ARRIVED]
        return np.flatnonzero((arrived <= now - self.settings.forget_after) & (arrived > 0))

    def redo(self, change: Change, is_behind: Callable[[Ints], np.ndarray]) -> None:
        """Repeat a change on the rows that lack it. Afterwards, `entities` needs reindexing."""
        rows = np.frombuffer(change.rows, np.int64)
        wanted = (rows >= 0) & is_behind(rows)
        self.entities.extend_to(int(rows.max()) + 1)
        if isinstance(change, Forgotten):
            self.forget(rows[wanted])
            return
        new = np.array(list(change.named), np.int64)
        new_rows: list[int] = new[is_behind(new)].tolist()
        for row in new_rows:
            self.entities.names[row] = change.named[row]
        events = np.frombuffer(change.events).reshape(len(rows), -1)[wanted]
        self._run(rows[wanted], events, change.arrival, np.zeros(len(events), np.uint8))
        self._release_unused(new_rows)

    def latest_values(self, row: int) -> Floats:
        """Each column's latest reading."""
        record: Floats = self.entities.arrays["timelines"][row, HEAD]
        return record[timeline.CELLS + timeline.LATEST :: self.timing.cell_size].copy()

    def evidence(self, row: int, now: float) -> Floats:
        """The values that count in the step that is open at `now`; without `step`, the latest."""
        if not self.model.step:
            return self.latest_values(row)
        events, outcomes = self._probes(1)
        ((_, evidence),) = self.runs(np.array([row]), events, now, outcomes)
        return np.array(evidence[-1])

    def place(self, readings: Readings) -> tuple[Ints, Bytes, dict[int, str]]:
        """Each event's row, the outcome of those that get none, and the rows newly named."""
        names, known = readings.entities, self.entities.rows
        outcomes = np.zeros(len(names), np.uint8)
        named: dict[int, str] = {}
        with suppress(KeyError):
            return np.fromiter(map(known.__getitem__, names), np.int64, len(names)), outcomes, named
        rows = np.fromiter(map(known.get, names, repeat(-1)), np.int64, len(names))
        strangers = np.flatnonzero(rows < 0)
        for i, kind in zip(strangers.tolist(), readings.events[strangers, KIND], strict=True):
            if names[i] in known:
                rows[i] = known[names[i]]
            elif kind > RETAINED:
                outcomes[i] = IGNORED
            elif len(known) >= self.settings.max_entities:
                outcomes[i] = TOO_MANY
            else:
                rows[i] = row = self.entities.add(names[i])
                named[row] = names[i]
        return rows, outcomes, named

    def runs(
        self, rows: Ints, events: Floats, arrival: float, outcomes: Bytes
    ) -> Iterator[tuple[Floats, Floats]]:
        """Move the timelines alone, and yield the runs and their evidence, in parts."""
        if self.stamped:
            self.pool = pending.with_room(self.pool, len(rows))
        arrays = self.entities.arrays
        timelines = Timelines(arrays["timelines"], arrays["queues"], self.pool, self._projection)
        done = 0
        while done < len(rows):
            runs = self._runs
            runs.used[0] = 0
            done = admit(
                self.timing,
                timelines,
                runs,
                rows,
                events,
                float(arrival),
                outcomes,
                done,
                self._report_all,
            )
            if used := runs.used[0]:
                yield runs.table[:used], runs.evidence[:used]
            elif done < len(rows):
                self._runs = empty_runs(2 * len(runs.table), self.model.width)

    def _probes(self, count: int) -> tuple[Floats, Bytes]:
        events = np.full((count, VALUES + self.model.width), ABSENT)
        events[:, STAMP], events[:, KIND] = UNSTAMPED, PROBE
        return events, np.zeros(count, np.uint8)

    def _run(self, rows: Ints, events: Floats, arrival: float, outcomes: Bytes) -> Floats:
        reports = np.zeros((len(rows), self.report_width))
        for table, evidence in self.runs(rows, events, arrival, outcomes):
            scores = self.model.log_likelihoods(evidence)
            follow(self.tracker, self.entities.arrays["tracks"], table, scores, reports)
        return reports

    def _release_unused(self, new_rows: list[int]) -> None:
        """An entity none of whose events counted was never there."""
        rows = np.array(new_rows, np.int64)
        begun = self.entities.arrays["timelines"][rows, HEAD, timeline.BEGUN]
        if not begun.all():
            self.entities.remove(rows[begun == 0])
