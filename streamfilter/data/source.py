"""A table read as a model's events."""

import logging
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, tzinfo
from difflib import get_close_matches
from typing import Any, NamedTuple

import msgspec
import numpy as np

from streamfilter.data.cells import BadCell, Notation, convert_each, parse_column, read_name
from streamfilter.data.dates import Dates
from streamfilter.data.tables import EMPTY, Chunk, Table
from streamfilter.durations import SECOND
from streamfilter.engine.events import ABSENT, UNSTAMPED, Event, Kind
from streamfilter.engine.records import Table as Records
from streamfilter.engine.settings import DEFAULT_LATE, Settings
from streamfilter.errors import UserError, quoted
from streamfilter.hmm.jit import Floats, Ints
from streamfilter.hmm.model import Hmm
from streamfilter.hmm.values import BadValue, Vocabulary, word

log = logging.getLogger(__name__)

TIME_NAMES = ("time", "timestamp", "datetime", "ts", "date", "_time")
# In a recording, this column marks the rows that are not plain readings.
EVENT_COLUMN = "_event"
RETAINED = "retained"
MOST_COMPARED = 1000  # names of entities; more than that were not typed
# After these comes `set` with each state.
_MARKS = (*(kind.name.lower() for kind in Kind if kind not in (Kind.PROBE, Kind.SET)), RETAINED)
_KINDS = np.array([Kind.READING if m == RETAINED else Kind[m.upper()] for m in (*_MARKS, "set")])


@dataclass(frozen=True)
class Options:
    """What the user says of a table."""

    entity: str | None = None
    time: str | None = None
    label: str | None = None
    zone: tzinfo = UTC
    date_order: str | None = None
    decimal: str | None = None
    default_entity: str = "data"


class Rows(NamedTuple):
    entities: Ints  # positions in the source's `names`
    stamps: Floats | None
    values: Floats  # rows by the model's columns
    labels: Ints | None  # a published state, or -1
    marks: Ints | None  # of a recording

    def events(self, arrival: float) -> Records[Event]:
        stamps = UNSTAMPED if self.stamps is None else self.stamps
        events = Event.table(len(self.values), stamp=stamps, arrival=arrival)
        if self.marks is not None:
            events["kind"][:] = _KINDS[self.marks.clip(max=len(_MARKS))]
            events["state"][:] = (self.marks - len(_MARKS)).clip(min=0)
            events["retained"][:] = events["undated"][:] = self.marks == _MARKS.index(RETAINED)
        return events


def wants_times(model: Hmm, settings: Settings) -> bool:
    context = model.context
    return bool(
        model.step or settings.late is not None or context.reads_clock or context.counts_seconds
    )


class Source:
    def __init__(self, table: Table, model: Hmm, settings: Settings, options: Options) -> None:
        """Times are used if they are named, or if the model or the filter's inputs have any."""
        self.table, self.model, self.options = table, model, options
        self.entity = table.require(options.entity) if options.entity else table.find("entity")
        self.label = table.require(options.label) if options.label else None
        self.time = table.require(options.time) if options.time else None
        self._has_marks = EVENT_COLUMN in table.names
        if not self.time and wants_times(model, settings):
            self.time = table.find(*TIME_NAMES)
        if not self.time and model.context.reads_clock:
            raise UserError("has no times, and the model reads the clock; name their column")
        late = DEFAULT_LATE if settings.late is None else settings.late
        self.settings = msgspec.structs.replace(settings, late=late if self.time else None)
        self._date = table.find("date")
        self.columns = self._match_sensors()
        self.names: dict[str, int] = {}
        self._spellings: dict[str, str] = {}

    def _match_sensors(self) -> dict[str, str]:
        table, channels = self.table, self.model.channels
        columns = {name: column for name in channels if (column := table.find(name)) is not None}
        spare = [name for name in table.names if name and name not in columns.values()]
        for name in channels:
            if name in columns:
                continue
            others = [other for other in spare if other not in (self.time, self.entity, self.label)]
            if not columns or get_close_matches(name, others, cutoff=0.8):
                fix = (
                    "name the sensor after one"
                    if table.is_history
                    else "rename one, or use --columns"
                )
                raise UserError(
                    f"has no column for the sensor {name!r}, only {quoted(spare, 300)}; {fix}"
                )
            log.warning("the data has no column for the sensor %r, so it gives no evidence", name)
        return columns

    def __iter__(self) -> Iterator[Rows]:
        model, options = self.model, self.options
        notation = Notation(options.decimal)
        dates = dates_of(self.table, self._times, options)
        # With `step`, an empty cell is a sensor that did not speak, and must not end its hold.
        empty = ABSENT if self._has_marks or (model.step and self.time) else math.nan
        counts: Counter[int] = Counter()
        known_marks = Vocabulary("event", [*_MARKS, *(f"set {s}" for s in model.published.names)])
        for chunk in self.table.chunks():
            cells = {name: chunk.column(column) for name, column in self.columns.items()}
            notation.learn(cells.values())
            values = np.empty((len(chunk.lines), model.width))
            for name in model.channels.keys() - cells.keys():
                model.channels[name].of(values)[:] = empty
            for name, column in self.columns.items():
                channel = model.channels[name]
                with located(chunk, column):
                    channel.of(values)[:] = parse_column(channel, cells[name], notation, empty)
            with located(chunk, self.time):
                stamps = dates.parse(self._times(chunk)) if self.time else None
            with located(chunk, self.entity):
                entities = self._entities(chunk)
            with located(chunk, self.label):
                labels = self._labels(chunk.column(self.label), entities) if self.label else None
            with located(chunk, EVENT_COLUMN):
                marks = (
                    _codes(known_marks, chunk.column(EVENT_COLUMN), 0) if self._has_marks else None
                )
            if stamps is None and model.context:  # signals need times: a step a row, or a second
                stamps = count_off(entities, counts) * (model.step or SECOND)
            yield Rows(entities, stamps, values, labels, marks)

    def whole(self) -> Rows:
        chunks = list(self)
        if not chunks or not len(chunks[0].values):
            raise UserError("has no rows")
        if len(chunks) == 1:
            return chunks[0]
        columns = zip(*chunks, strict=True)
        return Rows._make(None if parts[0] is None else np.concatenate(parts) for parts in columns)

    def _times(self, chunk: Chunk) -> Any:
        """Loggers often keep the date and the time of day in two columns."""
        times = chunk.column(self.time or "")
        if not self._date:
            return times
        clock = self.table.find("time") if self.time == self._date else self.time
        clocks = chunk.column(clock) if clock and clock != self.time else times
        if clock and re.match(r"\s*\d\d?:\d\d", str(clocks[0])):
            pairs = zip(chunk.column(self._date), clocks, strict=True)
            return [f"{date} {time}" for date, time in pairs]
        return times

    def _labels(self, cells: Any, entities: Ints) -> Ints:
        if self.table.is_history:  # a label stands until it changes
            latest: dict[int, Any] = {}
            pairs = zip(entities.tolist(), cells, strict=True)
            cells = []
            for entity, cell in pairs:
                latest[entity] = latest.get(entity, EMPTY) if cell == EMPTY else cell
                cells.append(latest[entity])
        return _codes(self.model.published, cells, -1)

    def _entities(self, chunk: Chunk) -> Ints:
        def code(cell: Any) -> int:
            name = read_name(cell) if isinstance(cell, str) else word(cell)
            if not name or cell is None:
                raise BadValue("the entity's name is empty")
            if name not in self.names and len(self._spellings) < MOST_COMPARED:
                self._warn_of_a_twin(name)
            return self.names.setdefault(name, len(self.names))

        if self.entity:
            return convert_each(code, chunk.column(self.entity)).astype(np.int64)
        code(self.options.default_entity)
        return np.zeros(len(chunk.lines), np.int64)

    def _warn_of_a_twin(self, name: str) -> None:
        """They stay apart, as they would in topics."""
        plain = unicodedata.normalize("NFKC", name).casefold().rstrip(".")
        if (twin := self._spellings.setdefault(plain, name)) != name:
            log.warning("%a and %a are two entities; if they are one, spell them alike", twin, name)


def count_off(entities: Ints, counts: Counter[int]) -> Floats:
    """Each row's position among its entity's, going on from `counts`."""
    positions = np.empty(len(entities))
    for row, entity in enumerate(entities.tolist()):
        positions[row] = counts[entity]
        counts[entity] += 1
    return positions


def _codes(names: Vocabulary, cells: Any, missing: int) -> Ints:
    return np.nan_to_num(convert_each(names.code, cells), nan=missing).astype(np.int64)


@contextmanager
def located(chunk: Chunk, column: str | None) -> Iterator[None]:
    try:
        yield
    except BadCell as error:
        line = chunk.own_lines.get(column or "", {}).get(
            error.position, chunk.lines[error.position]
        )
        raise UserError(f"line {line}, column {quoted(column)}: {error.problem}") from None


def dates_of(table: Table, times: Callable[[Chunk], Any], options: Options) -> Dates:
    def whole_column() -> Iterator[Any]:
        return (cell for chunk in table.chunks() for cell in times(chunk))

    return Dates(options.zone, options.date_order, whole_column)
