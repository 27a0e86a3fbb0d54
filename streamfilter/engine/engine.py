"""One filter's entities, and the kernels that move them."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from streamfilter.engine import pending
from streamfilter.engine.context import context_of
from streamfilter.engine.entities import Entities
from streamfilter.engine.events import ABSENT, Event, Kind, Outcome, Readings
from streamfilter.engine.forecasts import forecast, forecaster_of
from streamfilter.engine.layout import layout_of
from streamfilter.engine.ordering import Work, admit
from streamfilter.engine.queueing import Order
from streamfilter.engine.records import Table
from streamfilter.engine.reports import Change, Reports, Summary, Updates
from streamfilter.engine.runs import HEAD, Run, empty_runs
from streamfilter.engine.settings import Settings
from streamfilter.engine.timeline import Lines, timing_of
from streamfilter.engine.tracker import Changes, track_runs
from streamfilter.engine.tracks import Tracks, tracker_of
from streamfilter.engine.until import passages_of, steps_ahead, time_until
from streamfilter.hmm.jit import Bytes, Floats, Ints, pinned
from streamfilter.hmm.model import Hmm

AT_ONCE = 4096  # runs or events; few enough to stay in the processor's cache
NUMBERS_AT_ONCE = 2**19  # wide models take fewer
_NO_BELIEFS = np.empty((0, 0))
_NO_CHANGES, _NOBODY = Change.table(0), np.int64(-1).tobytes()


class Engine:
    def __init__(
        self,
        model: Hmm,
        settings: Settings,
        entities: Entities | None = None,
        *,
        report_all: bool = False,
    ) -> None:
        """With `report_all`, events that are not applied get a report too."""
        self.model, self.settings, self._report_all = model, settings, report_all
        self.entities = Entities(layout_of(model, settings)) if entities is None else entities
        self.deaf_since = math.inf  # projections hold nothing past this
        self.known_time = 0.0  # no stamp up to this is in the future, whatever the clock says
        self.is_live = False
        self._timing, self.tracker = timing_of(model, settings), tracker_of(model, settings)
        self.sections = self.tracker.sections
        self._passages, self._forecaster, ahead = None, None, 0
        if settings.until:
            targets = [model.group_of == target for target in settings.until]
            self._passages = passages_of(model, targets, self.sections.until)
            ahead = steps_ahead(model, self._passages)
        self._context = context_of(model, settings, ahead)
        if model.context.rules and settings.horizons:
            self._forecaster = forecaster_of(model, settings, self.sections)
        # The copies that only save work may be of another model.
        self.entities.used("timelines")["begun"][:, self.entities.layout.stored_copies :] = False
        numbers = model.evidence_width + model.size
        self._runs = empty_runs(
            np.clip(NUMBERS_AT_ONCE // numbers, 64, AT_ONCE), model.evidence_width
        )
        self._changes = Changes(Change.table(0), np.zeros(1, np.int64))
        self._capacity = 0
        self._admit, self._track_runs = pinned(admit), pinned(track_runs)
        # The most events that one call should be given.
        numbers += self.sections.end + self.entities.layout.row_bytes() // 8
        self.batch_size = max(1, min(4 * NUMBERS_AT_ONCE // numbers, AT_ONCE))

    def tell_changes(self) -> None:
        """Have updates list their changes of state, from now on."""
        self._changes = self._changes._replace(table=Change.table(AT_ONCE))

    def apply(self, readings: Readings) -> Updates:
        """Apply events in order. Values that turn out not to count are made absent in them."""
        entities, population = self.entities, len(self.entities)
        rows, outcomes, strangers = self._place(readings)
        updates = self._run(readings, rows, outcomes, population)
        if strangers:  # an entity none of whose events counted was never there
            new = np.array(strangers)
            unused = new[~entities.arrays["timelines"]["begun"][new, HEAD]]
            entities.remove(unused)
        if entities.changed is not None:
            entities.note_change(rows[outcomes == 0] if outcomes.tobytes().strip(b"\0") else rows)
        return updates

    def project(self, rows: Ints, now: float, *, is_timer: bool = False) -> Updates:
        """Report on entities as they would be at `now`, changing nothing that is stored."""
        return self._run(self._probes(rows, now), rows, np.zeros(len(rows), np.uint8), 0, is_timer)

    def forget(self, rows: Ints) -> None:
        self.entities.remove(rows)
        self.entities.note_change(rows)

    def expired(self, now: float) -> Ints:
        """The rows that `forget_after` has run out for."""
        if self.settings.forget_after == math.inf:
            return np.empty(0, np.int64)
        arrivals = self.entities.used("arrivals")
        return np.flatnonzero((arrivals <= now - self.settings.forget_after) & (arrivals > 0))

    def latest_values(self, row: int) -> Floats:
        """Each input column's latest reading."""
        return np.array(self.entities.arrays["cells"]["latest"][row, HEAD])

    def evidence(self, row: int, now: float) -> tuple[Floats, int]:
        """The evidence and rule of the step that is open at `now`; without `step`, the last."""
        model, arrays, rows = self.model, self.entities.arrays, np.array([row])
        if model.step:
            for runs, evidence in self.runs(self._probes(rows, now), rows, np.zeros(1, np.uint8)):
                for i in np.flatnonzero(runs["reports"]).tolist():
                    found = evidence[i].copy(), int(runs[i].rule)
            return found
        latest = np.empty(model.evidence_width)
        latest[self._timing.columns["evidence"]] = self.latest_values(row)
        signals = [model.columns[signal.name] for signal in model.context.signals]
        latest[signals] = arrays["memories"]["value"][row, HEAD]
        return latest, int(arrays["timelines"]["rule"][row, HEAD])

    def runs(
        self,
        readings: Readings,
        rows: Ints,
        outcomes: Bytes,
        population: int = 0,
        is_timer: bool = False,
    ) -> Iterator[tuple[Table[Run], Floats]]:
        """Move the timelines alone, and yield the runs and their evidence, in parts."""
        _, events, values = readings
        for array in (rows, events, values, outcomes):
            assert array.flags.c_contiguous  # type: ignore[union-attr]
        self._prepare(len(rows))
        work = Work(
            rows,
            events,
            values,
            outcomes,
            population,
            self._report_all,
            is_timer,
            float(self.deaf_since),
            float(self.known_time),
            self.is_live,
        )
        runs, context, is_first = self._runs, self._context, True
        while True:
            used, done = self._admit(
                self._timing, context, self._lines, self._order, runs, work, is_first
            )
            is_first = False
            if used:
                yield runs.table[:used], runs.evidence[:used]
            if done:
                return

    def _prepare(self, events: int) -> None:
        """Make room in the pool, and gather the arrays again if any has been replaced."""
        entities, settings = self.entities, self.settings
        if settings.late is not None:
            entities.pool = pending.with_room(entities.pool, events)
        if self._capacity != entities.capacity or self._order.pool is not entities.pool:
            self._capacity = entities.capacity
            self._lines: Lines = Lines._make(map(entities.by_place, Lines._fields))
            self._tracks: Tracks = Tracks._make(map(entities.by_place, Tracks._fields))
            self._order: Order = Order(
                entities.layout.copies,
                entities.layout.keeps_projection,
                math.nan if settings.late is None else float(settings.late),
                settings.max_entities,
                settings.max_waiting,
                entities.arrays["arrivals"],
                entities.by_place("queues"),
                entities.pool,
            )

    def _place(self, readings: Readings) -> tuple[Ints, Bytes, list[int]]:
        """Each event's row, the outcome of those that get none, and the rows lent to strangers."""
        names, known = readings.entities, self.entities.rows
        outcomes = np.zeros(len(names), np.uint8)
        rows = known.find(names)
        if _NOBODY not in rows.tobytes():  # quicker than numpy, for a few
            return rows, outcomes, []
        unknown, strangers = np.flatnonzero(rows < 0), dict[str, int]()
        kinds = readings.events["kind"][unknown]
        for i, kind in zip(unknown.tolist(), kinds.tolist(), strict=True):
            if names[i] in strangers:
                rows[i] = strangers[names[i]]
            elif kind != Kind.READING:
                outcomes[i] = Outcome.IGNORED
            else:
                rows[i] = strangers[names[i]] = self.entities.add(names[i])
        return rows, outcomes, list(strangers.values())

    def _probes(self, rows: Ints, now: float) -> Readings:
        events = Event.table(len(rows), arrival=now, kind=Kind.PROBE)
        values = np.full((len(rows), self.model.width), ABSENT)
        return Readings(self.entities.names_of(rows), events, values)

    def _run(
        self,
        readings: Readings,
        rows: Ints,
        outcomes: Bytes,
        population: int,
        is_timer: bool = False,
    ) -> Updates:
        summaries: Any = np.zeros(len(rows), Summary.dtype)
        reports, changes = (
            Reports(summaries, np.zeros((len(rows), self.sections.end))),
            self._changes,
        )
        looks_ahead = self._forecaster or self._passages
        beliefs = np.empty((len(rows), self.model.size)) if looks_ahead else _NO_BELIEFS
        found: list[Any] = []
        for runs, evidence in self.runs(readings, rows, outcomes, population, is_timer):
            left, scores = runs, self.model.log_likelihoods(evidence)
            while True:
                done = self._track_runs(
                    self.tracker, self._tracks, left, scores, reports, beliefs, changes
                )
                if count := changes.used[0]:
                    found.append(changes.table[:count].copy())  # type: ignore[attr-defined]
                    changes.used[0] = 0
                if done == len(left):
                    break
                left, scores = left[done:], scores[done:]
            if self._forecaster:
                forecast(self._forecaster, runs, beliefs, reports.numbers)
            if self._passages:
                has_rules = bool(self.model.context.rules)
                time_until(self._passages, runs, beliefs, reports.numbers, has_rules)
        told: Any = np.concatenate(found) if found[1:] else found[0] if found else _NO_CHANGES
        return Updates(readings, rows, outcomes, reports, told)
