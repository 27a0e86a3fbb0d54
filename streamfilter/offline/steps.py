"""Rows to the steps of each entity, by the same time rules as the daemon's."""

import logging
from collections import Counter
from typing import NamedTuple

import numpy as np

from streamfilter.clock import now
from streamfilter.data.source import Rows
from streamfilter.engine import events, runs
from streamfilter.engine.engine import Engine
from streamfilter.engine.ordering import SET_CLOCK, UNSET_CLOCK
from streamfilter.engine.settings import Settings
from streamfilter.errors import UserError
from streamfilter.hmm.inference import Sequences
from streamfilter.hmm.jit import Bytes, Floats, Ints
from streamfilter.hmm.model import Hmm

log = logging.getLogger(__name__)

MAX_CELLS = 400_000_000  # steps times states and columns, which takes about 10 GB to smooth
_AT_ONCE = 65536


class Steps(NamedTuple):
    sequences: Sequences
    of_row: Ints | slice  # each row's step; for one that does not count, the step before it


def arrange(model: Hmm, rows: Rows, late: float, *, quiet: bool = False) -> Steps:
    entities = rows.entities
    if rows.stamps is None and (entities[1:] >= entities[:-1]).all():
        return Steps(Sequences(rows.values, _bounds(entities), rows.labels), slice(None))
    if rows.stamps is None:
        order, values = np.argsort(entities, kind="stable"), rows.values
    else:
        table, outcomes = _screen(model, rows, late)
        if not quiet:
            report_rejections(Counter(outcomes.tolist()))
        order = _in_time_order(entities, rows.stamps, outcomes, keeps_empty=bool(model.step))
        values = table[:, events.VALUES :]
    bounds, of_row = _bounds(entities[order]), np.full(len(entities), -1)
    if model.step and rows.stamps is not None:
        values, bounds, steps = _timed(model, table[order], bounds)
    else:
        values, steps = values[order], np.arange(len(order))
        values[values == events.ABSENT] = np.nan
    of_row[order] = steps
    labels = None
    if rows.labels is not None:  # a silent step has the label of the row before it
        labels = rows.labels[order][np.searchsorted(steps, np.arange(len(values)), "right") - 1]
    return Steps(Sequences(values, bounds, labels), _fill_gaps(of_row, entities))


def report_rejections(outcomes: Counter[int]) -> None:
    late, future = outcomes[events.LATE], outcomes[events.FUTURE]
    if late + future > max(20, outcomes.total() / 2):
        raise UserError(
            f"{late + future:,} of {outcomes.total():,} rows are out of order or in the future; "
            "sort them oldest first, name the entities' column with --entity, or check --timezone"
        )
    for count, what in (
        (late, "came later than `late` allows; sort the file oldest first to use them"),
        (future, "are stamped in the future"),
        (outcomes[events.TOO_MANY], "are past `max_entities`"),
    ):
        if count:
            log.warning("%s rows were rejected: they %s", f"{count:,}", what)


def _bounds(entities: Ints) -> Ints:
    return np.concatenate([[0], np.flatnonzero(entities[1:] != entities[:-1]) + 1, [len(entities)]])


def _timeline(model: Hmm, late: float, entities: Ints) -> Engine:
    engine = Engine(model, Settings(late=late))
    engine.entities.extend_to(int(entities.max()) + 1)
    return engine


def _screen(model: Hmm, rows: Rows, late: float) -> tuple[Floats, Bytes]:
    """The events, less what does not count, and each one's outcome."""
    engine, table = _timeline(model, late, rows.entities), rows.events()
    outcomes, arrival = np.zeros(len(table), np.uint8), now()
    for start in range(0, len(table), _AT_ONCE):
        part = slice(start, start + _AT_ONCE)
        for _ in engine.runs(rows.entities[part], table[part], arrival, outcomes[part]):
            pass
    return table, outcomes


def _in_time_order(entities: Ints, stamps: Floats, outcomes: Bytes, *, keeps_empty: bool) -> Ints:
    """The rows that count. With `keeps_empty`, so does one with only a time or a label."""
    counts = outcomes == events.APPLIED
    is_unset, is_set = counts & (stamps < UNSET_CLOCK), counts & (stamps > SET_CLOCK)
    if is_unset.any():  # as in the engine, a jump from one to the other is a fresh start
        jumpers = np.setdiff1d(entities[is_set], entities[counts & ~is_unset & ~is_set])
        counts &= ~(is_unset & np.isin(entities, jumpers))
    if not counts.any():
        raise UserError("has no row with a reading that counts")
    if keeps_empty:
        first = np.full(entities.max() + 1, np.inf)
        np.minimum.at(first, entities[counts], stamps[counts])
        is_spare = (outcomes == events.IGNORED) | (outcomes == events.REPEAT)
        counts |= is_spare & (stamps >= first[entities]) & (stamps <= now())
    kept = np.flatnonzero(counts)
    return kept[np.lexsort((stamps[kept], entities[kept]))]


def _timed(model: Hmm, table: Floats, bounds: Ints) -> tuple[Floats, Ints, Ints]:
    """From events in order: each step's evidence, the bounds, and each event's step."""
    entities = np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))
    ticks = (table[:, events.STAMP] // model.step).astype(np.int64)
    first = ticks[bounds[:-1]]
    step_bounds = np.concatenate([[0], np.cumsum(ticks[bounds[1:] - 1] - first + 1)])
    if step_bounds[-1] * (len(model.states) + model.width) > MAX_CELLS:
        raise UserError(
            f"spans {step_bounds[-1]:,} steps, too many to hold; split it, or use a longer `step`"
        )
    probes = table[bounds[1:] - 1]  # each yields an entity's last step, which is open
    probes[:, events.KIND] = events.PROBE
    table = np.insert(table, bounds[1:], probes, axis=0)
    rows = np.insert(entities, bounds[1:], entities[bounds[1:] - 1])
    engine, parts, arrival = _timeline(model, 0.0, rows), [], now()
    for start in range(0, len(table), _AT_ONCE):
        part = slice(start, start + _AT_ONCE)
        outcomes = np.zeros(len(rows[part]), np.uint8)
        for run, evidence in engine.runs(rows[part], table[part], arrival, outcomes):
            record = run[:, runs.RECORD]
            is_last = (record == runs.PROJECTION) & (run[:, runs.OPERATION] == runs.OPEN)
            counts = run[:, runs.COUNT] * (record == runs.HEAD) + is_last
            parts.append(np.repeat(evidence, counts.astype(np.int64), axis=0))
    return np.concatenate(parts), step_bounds, ticks + (step_bounds[:-1] - first)[entities]


def _fill_gaps(of_row: Ints, entities: Ints) -> Ints:
    if of_row.min() < 0:
        order = np.argsort(entities, kind="stable")
        latest = np.maximum.accumulate(np.where(of_row[order] >= 0, np.arange(len(order)), 0))
        of_row[order] = np.maximum(of_row[order][latest], 0)
    return of_row
