"""Turning what the filters do into history, a commit at a time."""

import math
import sqlite3
from collections.abc import Callable, Iterable
from functools import partial
from itertools import chain, compress, groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamfilter.durations import HOUR, SECOND
from streamfilter.engine.engine import Engine
from streamfilter.engine.events import ABSENT, Kind, Outcome
from streamfilter.engine.reports import UNKNOWN, Updates
from streamfilter.history import tables
from streamfilter.history.entries import EVERYONE, Form, Note, pack
from streamfilter.history.settings import Limits
from streamfilter.messages.filter import Outputs

Step = Callable[[sqlite3.Connection], None]
VISIBLE = 0.1  # a move of the belief in silence that is worth an entry
RECENT_ROWS, RECENT_BYTES = 500, 4 * 2**20  # before they are sorted
MOST_WAITING = 1000  # outputs that wait for a commit, before they ask for one


class Chronicle:
    """One filter's entries since the last commit."""

    def __init__(self, engine: Engine, kept: set[str], room: int) -> None:
        self.form = Form(engine.model.published.names, engine.entities.layout.columns)
        self.key, self._dtype, self._beliefs_in = (
            self.form.key,
            self.form.dtype,
            engine.sections.beliefs_in,
        )
        self._states = {name: state for state, name in enumerate(self.form.states)}
        self.kept, self._room = kept, room
        self.waiting: list[Outputs] = []
        self.outages: list[tuple[float, float]] = []
        self._drawn: dict[str, NDArray[Any]] = {}  # the last belief that silence led to

    @property
    def is_full(self) -> bool:
        return len(self.kept) >= self._room

    def may_keep_any(self, names: Iterable[str]) -> bool:
        return not self.is_full or not self.kept.isdisjoint(names)

    def take(self, now: float) -> tuple[list[str], NDArray[Any]]:
        waiting, self.waiting = self.waiting, []
        parts, outages, self.outages = [], self.outages, []
        for began, ended in outages:
            parts.append(([EVERYONE], table := self._blank(1)))
            table["kind"], table["time"], table["length"] = Note.OUTAGE, began, ended - began
        # Outputs are taken together, as each costs much the same. Only a reset keeps its place.
        for _, group in groupby(waiting, lambda outputs: bool(outputs.forgotten)):
            alike = list(group)
            for is_applied, entries in ((True, self._events), (False, self._beliefs)):
                if updates := [
                    o.updates for o in alike if o.updates and o.is_applied == is_applied
                ]:
                    parts.append(entries(Updates.joined(updates)))
            parts.append(self._notes(alike, now))
        names = list(chain.from_iterable(part[0] for part in parts))
        return names, np.concatenate([part[1] for part in parts if part[0]] or [self._blank(0)])

    def _blank(self, count: int) -> NDArray[Any]:
        table = np.zeros(count, self._dtype)
        table["values"], table["belief"] = ABSENT, np.nan
        return table

    def _events(self, updates: Updates) -> tuple[list[str], NDArray[Any]]:
        names, events, values = updates.readings
        counts = updates.outcomes == Outcome.APPLIED
        if not self.is_full:
            for name in compress(names, counts.tolist()):
                if not self.is_full:
                    self.kept.add(name)
        chosen = np.flatnonzero(counts & np.fromiter(map(self.kept.__contains__, names), np.bool_))
        own: Any = events[chosen]
        table = self._reports(updates, chosen)
        np.copyto(table["time"], own["stamp"], where=~np.isnan(own["stamp"]))
        table["kind"], table["undated"], table["values"] = (
            own["kind"],
            own["undated"],
            values[chosen],
        )
        np.copyto(table["state"], own["state"], where=own["kind"] == Kind.SET)
        return [names[i] for i in chosen.tolist()], table

    def _beliefs(self, updates: Updates) -> tuple[list[str], NDArray[Any]]:
        names, chosen = updates.readings.entities, []
        beliefs = self._beliefs_in(updates.reports.numbers)
        for i in compress(range(len(names)), map(self.kept.__contains__, names)):
            if abs(beliefs[i] - self._drawn.get(names[i], -1)).max() >= VISIBLE:
                self._drawn[names[i]] = beliefs[i].copy()
                chosen.append(i)
        table = self._reports(updates, np.array(chosen, np.int64))
        table["kind"], table["values"] = Note.BELIEF, ABSENT
        return [names[i] for i in chosen], table

    def _reports(self, updates: Updates, chosen: NDArray[Any]) -> NDArray[Any]:
        summaries: Any = updates.reports.summaries[chosen]
        table = np.zeros(len(chosen), self._dtype)
        table["time"], table["state"] = summaries["time"], summaries["state"]
        table["belief"] = self._beliefs_in(updates.reports.numbers)[chosen]
        return table

    def _notes(self, alike: list[Outputs], now: float) -> tuple[list[str], NDArray[Any]]:
        labels = [label for outputs in alike for label in outputs.labels]
        forgotten = [name for outputs in alike for name in outputs.forgotten]
        self.kept.update(label.entity for label in labels)
        code, kept = self._states.get, self.kept
        notes: list[tuple[str, int, float, int, int, float]] = [
            (
                c.entity,
                Note.CHANGE,
                round(c.time * SECOND),
                code(c.new, UNKNOWN),
                code(c.old, UNKNOWN),
                c.lasted * SECOND,
            )
            for outputs in alike
            for c in outputs.changes
            if c.entity in kept
        ]
        notes += [(e, Note.LABEL, start, state, 0, end - start) for e, state, start, end in labels]
        notes += [(name, Kind.RESET, now, UNKNOWN, 0, 0) for name in forgotten if name in kept]
        table = self._blank(len(notes))
        if not notes:
            return [], table
        names, *columns = zip(*notes, strict=True)
        for key, column in zip(("kind", "time", "state", "before", "length"), columns, strict=True):
            table[key] = column
        return list(names), table


class Keeper:
    def __init__(self, read_entities: Callable[[str], set[str]]) -> None:
        self.limits: Limits | None = None
        self._chronicles: dict[str, Chronicle] = {}
        self._read_entities = read_entities
        self._steps: list[Step] = []
        self._may_have_room = False  # pruning may have taken all that some entities had
        # An earlier run may have left some to sort.
        self._rows, self._bytes, self._oldest = RECENT_ROWS, 0, -math.inf
        self._pruned_at = self._counted_at = -math.inf

    def adopt(self, limits: Limits | None, engines: dict[str, Engine], now: float) -> None:
        self._steps, before, self.limits = self.added(now), self._chronicles, limits
        self._chronicles = {}
        for name, engine in engines.items() if limits else ():
            assert limits
            kept = before[name].kept if name in before else self._read_entities(name)
            self._chronicles[name] = chronicle = Chronicle(engine, kept, limits.max_entities)
            self._steps.append(partial(tables.add_form, chronicle.form))

    def note(self, outputs: Outputs) -> bool:
        """Returns whether a commit is wanted. What the timer alone has seen can wait for one."""
        if not (chronicle := self._chronicles.get(outputs.destination.filter)):
            return False
        names = outputs.updates.readings.entities if outputs.updates else ()
        if outputs.labels or outputs.forgotten or chronicle.may_keep_any(names):
            chronicle.waiting.append(outputs._replace(beliefs=[], retained=[]))
        return len(chronicle.waiting) > MOST_WAITING

    def note_outage(self, began: float, ended: float) -> None:
        for chronicle in self._chronicles.values():
            if chronicle.kept and began < ended - SECOND:
                chronicle.outages.append((began, ended))

    def chores(self, now: float) -> list[Step]:
        """Sorting and pruning, when they are due."""
        steps, limits = list[Step](), self.limits
        if not limits:
            return steps
        patience = min(HOUR, limits.keep / 4)
        is_full = self._rows >= RECENT_ROWS or self._bytes > min(RECENT_BYTES, limits.max_size / 10)
        if is_full or self._oldest < now - patience:
            steps.append(partial(tables.sort_recent, now))
            self._rows, self._bytes, self._oldest, self._pruned_at = 0, 0, math.inf, -math.inf
        if abs(now - self._pruned_at) > patience:
            self._may_have_room = abs(now - self._counted_at) > patience
            steps.append(partial(tables.prune, limits, now))
            self._pruned_at = now
        return steps

    def added(self, now: float) -> list[Step]:
        steps, self._steps = self._steps, []
        if self._may_have_room:  # that was a commit, so the store has everything
            self._may_have_room, self._counted_at = False, now
            for name, chronicle in self._chronicles.items():
                chronicle.kept = self._read_entities(name) if chronicle.is_full else chronicle.kept
        for name, chronicle in self._chronicles.items():
            if (chronicle.waiting or chronicle.outages) and (taken := chronicle.take(now))[0]:
                content = pack(chronicle.key, *taken, squeeze=False)
                steps.append(tables.Recent(name, content))
                self._rows, self._bytes = self._rows + 1, self._bytes + len(content)
                self._oldest = min(self._oldest, now)
        return steps
