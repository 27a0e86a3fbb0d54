"""Rows to the steps of each entity, by the same time rules as the daemon's."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from streamfilter.clock import now
from streamfilter.data.source import Rows
from streamfilter.engine.engine import Engine
from streamfilter.engine.events import ABSENT, Event, Kind, Outcome, Readings
from streamfilter.engine.ordering import SET_CLOCK, UNSET_CLOCK
from streamfilter.engine.records import Table
from streamfilter.engine.runs import SCRATCH, Operation, Run
from streamfilter.engine.settings import Settings
from streamfilter.errors import UserError
from streamfilter.hmm.inference import NO_RULES, Sequences
from streamfilter.hmm.jit import Bytes, Floats, Ints
from streamfilter.hmm.model import Hmm
from streamfilter.offline.playback import report_rejections

MAX_CELLS = 400_000_000  # steps times states and columns, which takes about 10 GB to smooth
_AT_ONCE = 65536


class Steps(NamedTuple):
    sequences: Sequences
    of_row: Ints | slice  # each row's step; for one that does not count, the step before it


def arrange(model: Hmm, settings: Settings, rows: Rows, *, quiet: bool = False) -> Steps:
    entities = rows.entities
    if rows.stamps is None and rows.marks is None and (entities[1:] >= entities[:-1]).all():
        return Steps(Sequences(rows.values, _bounds(entities), rows.labels), slice(None))
    events, values, outcomes = (
        rows.events(now()),
        rows.values.copy(),
        np.zeros(len(entities), np.uint8),
    )
    if rows.stamps is None:
        order = np.argsort(entities, kind="stable")
    else:
        for _ in _runs(model, settings.late, entities, events, values, outcomes):
            pass  # it leaves each event's outcome, and only the values that count
        if not quiet:
            report_rejections(Counter(outcomes.tolist()))
        order = _in_time_order(entities, rows.stamps, outcomes, keeps_empty=bool(model.step))
    is_timed = model.step and rows.stamps is not None
    if is_timed:  # a retained event that only mends a hold has lost its stamp
        events["stamp"][:] = rows.stamps
    order = order if is_timed else order[events["kind"][order] == Kind.READING]
    bounds, of_row, rules = _bounds(entities[order]), np.full(len(entities), -1), NO_RULES
    if is_timed:
        values, rules, bounds, steps = _timed(model, events[order], values[order], bounds)
    elif model.context:
        values, rules = _evidence(model, entities[order], events[order], values[order])
        steps = np.arange(len(order))
    else:
        values, steps = values[order], np.arange(len(order))
        values[values == ABSENT] = np.nan
    of_row[order] = steps
    labels = None
    if rows.labels is not None:  # a silent step has the label of the row before it
        labels = rows.labels[order][np.searchsorted(steps, np.arange(len(values)), "right") - 1]
    return Steps(Sequences(values, bounds, labels, rules), _fill_gaps(of_row, entities))


def _bounds(entities: Ints) -> Ints:
    return np.concatenate([[0], np.flatnonzero(entities[1:] != entities[:-1]) + 1, [len(entities)]])


def _runs(
    model: Hmm,
    late: float | None,
    rows: Ints,
    events: Table[Event],
    values: Floats,
    outcomes: Bytes,
) -> Iterator[tuple[Table[Run], Floats]]:
    engine = Engine(model, Settings(late=late, max_entities=2**62))
    engine.entities.extend_to(int(rows.max()) + 1)
    for start in range(0, len(rows), _AT_ONCE):
        part = slice(start, start + _AT_ONCE)
        yield from engine.runs(Readings([], events[part], values[part]), rows[part], outcomes[part])


def _in_time_order(entities: Ints, stamps: Floats, outcomes: Bytes, *, keeps_empty: bool) -> Ints:
    """The rows that count. With `keeps_empty`, so does one with only a time or a label."""
    counts = outcomes == Outcome.APPLIED
    is_unset, is_set = counts & (stamps < UNSET_CLOCK), counts & (stamps > SET_CLOCK)
    if is_unset.any():  # as in the engine, a jump from one to the other is a fresh start
        jumpers = np.setdiff1d(entities[is_set], entities[counts & ~is_unset & ~is_set])
        counts &= ~(is_unset & np.isin(entities, jumpers))
    if not counts.any():
        raise UserError("has no row with a reading that counts")
    if keeps_empty:
        first = np.full(entities.max() + 1, np.inf)
        np.minimum.at(first, entities[counts], stamps[counts])
        is_spare = (outcomes == Outcome.IGNORED) | (outcomes == Outcome.REPEAT)
        counts |= is_spare & (stamps >= first[entities]) & (stamps <= now())
    kept = np.flatnonzero(counts)
    return kept[np.lexsort((stamps[kept], entities[kept]))]


def _timed(
    model: Hmm, events: Any, values: Floats, bounds: Ints
) -> tuple[Floats, Ints, Ints, Ints]:
    """From events in order: each step's evidence and rule, the bounds, and each event's step."""
    entities = np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))
    ticks = (events["stamp"] // model.step).astype(np.int64)
    first = ticks[bounds[:-1]]
    step_bounds = np.concatenate([[0], np.cumsum(ticks[bounds[1:] - 1] - first + 1)])
    if step_bounds[-1] * (len(model.states) + model.evidence_width) > MAX_CELLS:
        raise UserError(
            f"spans {step_bounds[-1]:,} steps, too many to hold; split it, or use a longer `step`"
        )
    # Each entity's last event is followed by a probe, which yields the step that is still open.
    order = np.insert(np.arange(len(events)), bounds[1:], bounds[1:] - 1)
    events = events[order]
    events["kind"][bounds[1:] + np.arange(len(bounds) - 1)] = Kind.PROBE
    evidence, rules = _evidence(model, entities[order], events, values[order])
    return evidence, rules, step_bounds, ticks + (step_bounds[:-1] - first)[entities]


def _evidence(model: Hmm, rows: Ints, events: Table[Event], values: Floats) -> tuple[Floats, Ints]:
    """Of each step that events in order close, or that a probe finds open; and its rule."""
    evidence, rules = [], [NO_RULES]
    for runs, part in _runs(model, None, rows, events, values, np.zeros(len(rows), np.uint8)):
        counts = runs["count"] + (
            (runs["place"] == SCRATCH) & (runs["operation"] == Operation.OPEN)
        )
        evidence.append(np.repeat(part, counts, axis=0))
        rules += [np.repeat(runs["rule"], counts)] if model.context.rules else []
    return np.concatenate(evidence), np.concatenate(rules)


def _fill_gaps(of_row: Ints, entities: Ints) -> Ints:
    if of_row.min() < 0:
        order = np.argsort(entities, kind="stable")
        latest = np.maximum.accumulate(np.where(of_row[order] >= 0, np.arange(len(order)), 0))
        of_row[order] = np.maximum(of_row[order][latest], 0)
    return of_row
