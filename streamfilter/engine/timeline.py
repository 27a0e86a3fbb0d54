"""Readings, in order of time, to each step's evidence."""

import math
from typing import NamedTuple, get_args

import numpy as np

from streamfilter.engine.events import ABSENT, KIND, OFFLINE, ONLINE, VALUES
from streamfilter.engine.runs import (
    BEGIN,
    CLOSE,
    LOOK,
    NEXT_CHANGE,
    NEXT_STEP,
    OPEN,
    REPORT,
    STALE,
    URGENT,
    WHEN,
    Runs,
    add_run,
)
from streamfilter.engine.settings import Settings
from streamfilter.hmm.jit import Floats, inlined, kernel
from streamfilter.hmm.model import Hmm
from streamfilter.hmm.sensors.base import Reduce

# A record's fields: the time of its latest event, and of the latest that had a value.
BEGUN, NEWEST, HEARD, CELLS = range(4)
# Then a cell for each column. Without `step` a cell has the first two fields only.
LATEST, IS_OFFLINE, HELD_UNTIL, REDUCED, WEIGHT, LAST_KNOWN, TIMED_CELL = range(7)
UNTIMED_CELL = 2
EMPTY_CELL = (math.nan, 0.0, -math.inf, math.nan, 0.0, math.nan)

# What the model says of each column. WIDTH is that of the channel that the column is in.
HOLD, REDUCER, WIDTH = range(3)
LAST, ANY, MIN, MAX, MEAN, CHANGED, COUNTED = range(len(get_args(Reduce)))


class Timing(NamedTuple):
    step: float
    late: float  # NaN where no reading has a stamp
    stale_after: float
    cell_size: int
    columns: Floats


def timing_of(model: Hmm, settings: Settings) -> Timing:
    columns = [
        (channel.sensor.hold, get_args(Reduce).index(channel.sensor.reduce), channel.width)
        for channel in model.channels.values()
        for _ in range(channel.width)
    ]
    return Timing(
        float(model.step),
        math.nan if settings.late is None else float(settings.late),
        float(settings.stale_after),
        TIMED_CELL if model.step else UNTIMED_CELL,
        np.array(columns, dtype=np.float64).reshape(-1, 3),
    )


@inlined
def cell_of(timing: Timing, record: Floats, column: int) -> Floats:
    start = CELLS + column * timing.cell_size
    return record[start : start + timing.cell_size]


@kernel
def take(
    timing: Timing, runs: Runs, row: int, which: int, record: Floats, time: float, event: Floats
) -> None:
    """Apply an event that is no older than the record."""
    if not record[BEGUN]:
        _begin(timing, record, time)
        add_run(runs, BEGIN, row, which, 0.0, time)
    advance(timing, runs, row, which, record, time)
    is_reading = event[KIND] != OFFLINE and event[KIND] != ONLINE
    urgent = False
    if is_reading and len(timing.columns) == 0:
        record[HEARD] = time
    for column in range(len(timing.columns)):
        value, cell = event[VALUES + column], cell_of(timing, record, column)
        if value == ABSENT:
            continue
        cell[IS_OFFLINE] = event[KIND] == OFFLINE
        if is_reading:
            cell[LATEST] = value
            if value == value:
                record[HEARD] = time
        if timing.step and event[KIND] != ONLINE:
            cell[HELD_UNTIL] = min(cell[HELD_UNTIL], time)
            if is_reading and value == value:
                urgent |= _fold_reading(timing.columns[column], cell, value, time)
    if is_reading and not timing.step:
        evidence = add_run(runs, CLOSE, row, which, 1.0, time)
        for column in range(len(evidence)):
            if event[VALUES + column] != ABSENT:
                evidence[column] = event[VALUES + column]
    else:
        peek(timing, runs, row, which, record, urgent)


@kernel
def _begin(timing: Timing, record: Floats, time: float) -> None:
    record[BEGUN], record[NEWEST], record[HEARD] = 1, time, time
    for column in range(len(timing.columns)):
        cell = cell_of(timing, record, column)
        for field in range(len(cell)):
            cell[field] = EMPTY_CELL[field]


@kernel
def advance(timing: Timing, runs: Runs, row: int, which: int, record: Floats, time: float) -> None:
    """Close every step that ends by `time`. Silent steps with the same holds make one run."""
    step, silent = timing.step, False
    while step and record[NEWEST] // step < time // step:
        start = record[NEWEST] // step * step
        end = start + step
        if silent:
            end = min(_next_change(timing, record, start), time // step * step)
        evidence = add_run(runs, CLOSE, row, which, (end - start) / step, start + step)
        for column in range(len(evidence)):
            cell = cell_of(timing, record, column)
            evidence[column], _ = _with_hold(
                timing.columns[column], cell, record[NEWEST], start + step
            )
            cell[REDUCED], cell[WEIGHT] = math.nan, 0
        record[NEWEST], silent = end, True
    if step:
        for column in range(len(timing.columns)):
            cell = cell_of(timing, record, column)
            cell[REDUCED], cell[WEIGHT] = _with_hold(
                timing.columns[column], cell, record[NEWEST], time
            )
    record[NEWEST] = time


@kernel
def peek(timing: Timing, runs: Runs, row: int, which: int, record: Floats, urgent: bool) -> None:
    """The open step's evidence, as if nothing more will arrive in it."""
    now = record[NEWEST]
    if not timing.step:
        add_run(runs, LOOK, row, which, 0.0, now)
        return
    evidence = add_run(runs, URGENT if urgent else OPEN, row, which, 0.0, now)
    end = (now // timing.step + 1) * timing.step
    for column in range(len(evidence)):
        sensor = timing.columns[column]
        if sensor[REDUCER] != COUNTED:
            evidence[column], _ = _with_hold(sensor, cell_of(timing, record, column), now, end)


@kernel
def ask_for_report(
    timing: Timing, runs: Runs, record: Floats, event: int, to_clock: float, overdue: bool
) -> None:
    """Have the latest run report, and say when the entity will next need looking at.

    Adding `to_clock` turns the entity's time into arrival time.
    """
    run, now = runs.table[runs.used[0] - 1], record[NEWEST]
    offline = len(timing.columns) > 0
    for column in range(len(timing.columns)):
        offline = offline and cell_of(timing, record, column)[IS_OFFLINE] != 0
    stale_at = record[HEARD] + timing.stale_after
    next_step = next_change = stale_at if now < stale_at else math.inf
    if timing.step:
        start = now // timing.step * timing.step
        next_step = min(next_step, start + timing.step)
        next_change = min(next_change, _next_change(timing, record, start - timing.step))
    if overdue:
        next_step = next_change = -math.inf
    run[REPORT], run[WHEN], run[STALE] = event, now, offline or now >= stale_at
    run[NEXT_STEP], run[NEXT_CHANGE] = next_step + to_clock, next_change + to_clock


@kernel
def _next_change(timing: Timing, record: Floats, start: float) -> float:
    """The start of the first step that lacks a hold which is in force at `start`."""
    expiry = math.inf
    for column in range(len(timing.columns)):
        until = cell_of(timing, record, column)[HELD_UNTIL]
        if until > start:
            expiry = min(expiry, until)
    return expiry if expiry == math.inf else -(-expiry // timing.step) * timing.step


@kernel
def _fold_reading(sensor: Floats, cell: Floats, value: float, time: float) -> bool:
    """Returns whether it makes the step's evidence true, which nothing can then take back."""
    reducer, piece = sensor[REDUCER], value
    if reducer == CHANGED:
        piece = 1.0 if abs(value - cell[LAST_KNOWN]) > 0 else 0.0
    # A held value is weighted by its time in force, which has yet to pass.
    weight = 0.0 if sensor[HOLD] else 1.0
    cell[REDUCED], cell[WEIGHT] = _fold(reducer, cell[REDUCED], cell[WEIGHT], piece, weight)
    cell[LAST_KNOWN], cell[HELD_UNTIL] = value, time + sensor[HOLD]
    return bool(piece == 1 and (reducer == ANY or reducer == CHANGED))


@kernel
def _with_hold(sensor: Floats, cell: Floats, start: float, end: float) -> tuple[float, float]:
    """The cell's reduction and weight, counting whatever it holds between two times."""
    reducer, duration = sensor[REDUCER], min(cell[HELD_UNTIL], end) - start
    if duration <= 0:
        return cell[REDUCED], cell[WEIGHT]
    piece = 0.0 if reducer == CHANGED or reducer == COUNTED else cell[LAST_KNOWN]
    return _fold(reducer, cell[REDUCED], cell[WEIGHT], piece, duration)


@kernel
def _fold(
    reducer: float, reduced: float, total: float, piece: float, weight: float
) -> tuple[float, float]:
    if reduced != reduced or reducer == LAST or (reducer == MEAN and total == 0):
        reduced = piece
    elif reducer == MEAN:  # in this form a steady value stays exact, however often it is repeated
        reduced += (piece - reduced) * (weight / (total + weight))
    elif reducer == COUNTED:
        reduced += piece
    else:
        reduced = min(reduced, piece) if reducer == MIN else max(reduced, piece)
    return reduced, total + weight
