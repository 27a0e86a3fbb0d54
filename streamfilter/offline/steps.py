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
from streamfilter.messages.plan import longest_hold
from streamfilter.offline.playback import report_rejections

MAX_CELLS = 400_000_000  # steps times states and columns, which takes about 10 GB to smooth
LONGEST_SILENCE = 200  # steps past every hold; a longer one is a gap in the recording
_AT_ONCE = 65536


class Steps(NamedTuple):
    sequences: Sequences
    of_row: Ints | slice  # each row's step; for one that does not count, the step before it

    @property
    def row_steps(self) -> Ints:
        """`of_row`, as numbers."""
        return np.arange(len(self.sequences.values))[self.of_row]


class Gaps(NamedTuple):
    """Steps to leave out."""

    ends: Ints
    lengths: Ints

    def closed(self, steps: Ints) -> Ints:
        """How many of the steps before each are kept."""
        passed = np.searchsorted(self.ends, steps, "right")
        next_start = np.append(self.ends - self.lengths, 2**62)[passed]
        skipped: Ints = np.append(0, self.lengths.cumsum())[passed]
        return np.asarray(steps.clip(max=next_start) - skipped)


_NO_GAPS = Gaps(NO_RULES, NO_RULES)


def arrange(
    model: Hmm, settings: Settings, rows: Rows, *, quiet: bool = False, for_learning: bool = False
) -> Steps:
    """`for_learning` leaves out long gaps, and begins a new sequence after each."""
    entities = rows.entities
    if rows.stamps is None and rows.marks is None and (entities[1:] >= entities[:-1]).all():
        return Steps(Sequences(rows.values, _bounds(entities), rows.labels), slice(None))
    events, values, outcomes = (
        rows.events(now()),
        rows.values.copy(),
        np.zeros(len(entities), np.uint8),
    )
    if (is_reset := events["kind"] == Kind.RESET).any():  # what follows is a sequence of its own
        events["kind"][is_reset], order = Kind.READING, np.argsort(entities, kind="stable")
        lives = np.empty_like(entities)
        lives[order] = (is_reset[order] | (np.diff(entities[order], prepend=0) != 0)).cumsum()
        entities = lives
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
        values, rules, bounds, steps = _timed(
            model, events[order], values[order], bounds, for_learning
        )
    elif model.context:
        values, rules = _evidence(model, entities[order], events[order], values[order])
        steps = np.arange(len(order))
    else:
        values, steps = values[order], np.arange(len(order))
        values[values == ABSENT] = np.nan
    of_row[order] = steps
    labels = None if rows.labels is None else _labels(rows.labels[order], steps, len(values))
    return Steps(Sequences(values, bounds, labels, rules), _fill_gaps(of_row, entities))


def _labels(labels: Ints, steps: Ints, count: int) -> Ints:
    """A label is of its own moment. It lasts through a silence if the next row has one too."""
    is_known = labels >= 0
    lasts = np.append(is_known[1:] if is_known.mean() > 0.9 else labels[1:] == labels[:-1], True)
    latest = np.searchsorted(steps, np.arange(count), "right") - 1
    by_step = np.where(lasts[latest], labels[latest], -1)
    by_step[steps[is_known]] = labels[is_known]
    return by_step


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
    model: Hmm, events: Any, values: Floats, bounds: Ints, skips_gaps: bool
) -> tuple[Floats, Ints, Ints, Ints]:
    """From events in order: each step's evidence and rule, the bounds, and each event's step."""
    entities = np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))
    strides = np.diff(events["stamp"] // model.step, prepend=0).astype(np.int64)
    strides[bounds[:-1]] = 1
    steps = strides.cumsum() - 1
    held = np.ceil(longest_hold(model) / model.step) + 1 if skips_gaps else np.inf
    is_gap = strides > held + LONGEST_SILENCE
    gaps = Gaps(steps[is_gap], np.where(is_gap, strides - held, 0)[is_gap].astype(np.int64))
    starts, kept = np.union1d(bounds[:-1], np.flatnonzero(is_gap)), gaps.closed(steps)
    if kept[-1] * (model.size + model.evidence_width) > MAX_CELLS:
        raise UserError(
            f"spans {kept[-1]:,} steps, too many to hold; split it, or use a longer `step`"
        )
    # Each entity's last event is followed by a probe, which yields the step that is still open.
    order = np.insert(np.arange(len(events)), bounds[1:], bounds[1:] - 1)
    events = events[order]
    events["kind"][bounds[1:] + np.arange(len(bounds) - 1)] = Kind.PROBE
    evidence, rules = _evidence(model, entities[order], events, values[order], gaps)
    return evidence, rules, np.append(kept[starts], kept[-1] + 1), kept


def _evidence(
    model: Hmm, rows: Ints, events: Table[Event], values: Floats, gaps: Gaps = _NO_GAPS
) -> tuple[Floats, Ints]:
    """Of each step that events in order close, or that a probe finds open; and its rule."""
    evidence, rules, done = [], [NO_RULES], 0
    for runs, part in _runs(model, None, rows, events, values, np.zeros(len(rows), np.uint8)):
        is_open = (runs["place"] == SCRATCH) & (runs["operation"] == Operation.OPEN)
        edges = np.append(0, runs["count"] + is_open).cumsum() + done
        counts, done = np.diff(gaps.closed(edges)), edges[-1]
        evidence.append(np.repeat(part, counts, axis=0))
        rules += [np.repeat(runs["rule"], counts)] if model.context.rules else []
    return np.concatenate(evidence), np.concatenate(rules)


def _fill_gaps(of_row: Ints, entities: Ints) -> Ints:
    if of_row.min() < 0:
        order = np.argsort(entities, kind="stable")
        latest = np.maximum.accumulate(np.where(of_row[order] >= 0, np.arange(len(order)), 0))
        of_row[order] = np.maximum(of_row[order][latest], 0)
    return of_row
