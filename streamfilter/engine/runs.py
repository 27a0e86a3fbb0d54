"""The timeline's instructions to the tracker, in a buffer that is filled and emptied by turns."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from streamfilter.engine.records import Int8, Int16, Int32, Record, Table
from streamfilter.hmm.jit import Floats, fused_kernel, inlined

# An entity has several copies, each at a *place*: its row times the number of copies, plus these.
HEAD = 0  # has seen every event
SETTLED = 1  # with stamps: has seen those before the watermark, and a late one rebuilds from it
TRAILING = 2  # with stamps: stays just behind where late ones have come, to spare most of that work
# Where a silence can be long work, a last copy keeps the timer's projection, to go on from.
SCRATCH, AHEAD = -1, -2  # places that no entity owns: for projections, and for forecasts
SPARE_PLACES = 2

_SLACK = 8  # the most runs that are added between two looks at `is_full`


class Operation(IntEnum):
    BEGIN = 0  # start afresh
    COPY = 1  # from `source`
    UNDECIDE = 2  # drop the state, so that the next step's leader takes it
    CLOSE = 3  # take `count` steps with this evidence; the first closes at `time`
    OPEN = 4  # weigh the unfinished step, without keeping it
    URGENT = 5  # likewise, and the state may switch at once
    UNDATED = 6  # likewise, and an entity's first state is decided again
    LOOK = 7  # nothing, but time has passed
    FORECAST = 8  # after a report: the next `count` steps would have this rule
    SET = 9  # be certain of the state `source`
    RECONSIDER = 10  # UNDECIDE, if only a wait that could not be served has kept the state


class Run(Record):
    operation: Int8
    place: int
    source: int
    event: Int32  # that led to it; -1 for a copy behind the head, whose changes are no news
    count: int
    time: float
    rule: Int16  # which chain moves into these steps
    stale_at: float  # from when the state is unknown
    blind: bool  # it has no evidence, because the sensors could not be heard
    same_until: float  # of a silent run: the start of the first step with other evidence
    reports: bool  # on its event; the rest are for that
    is_projection: bool
    overdue: bool
    to_clock: float  # turns the entity's time into the daemon's


class Cursor(Record):
    """Where the work stopped when the buffer filled."""

    used: int
    event: int
    stage: Int8
    time: float
    node: Int32
    place: int  # of the projection
    steps_ahead: int
    is_settling: bool
    population: int


class Runs(NamedTuple):
    table: Table[Run]
    evidence: Floats  # runs by the model's evidence columns
    cursor: Table[Cursor]  # one


def empty_runs(capacity: int, columns: int) -> Runs:
    return Runs(Run.table(capacity), np.empty((capacity, columns)), Cursor.table(1))


@fused_kernel
def is_full(runs: Runs) -> bool:
    return runs.cursor[0].used + _SLACK > len(runs.table)


@inlined
def add_run(runs: Runs, operation: int, place: int, time: float, stale_at: float) -> Run:
    """Its evidence is all missing, to be filled in."""
    cursor = runs.cursor[0]
    run, evidence = runs.table[cursor.used], runs.evidence[cursor.used]
    cursor.used += 1
    run.operation, run.place, run.time, run.stale_at = operation, place, time, stale_at
    run.event = -1 if cursor.is_settling else cursor.event
    run.count, run.rule, run.same_until, run.blind, run.reports = 0, 0, -np.inf, False, False
    for column in range(len(evidence)):
        evidence[column] = np.nan
    return run


@inlined
def latest_evidence(runs: Runs) -> Floats:
    evidence: Floats = runs.evidence[runs.cursor[0].used - 1]
    return evidence
