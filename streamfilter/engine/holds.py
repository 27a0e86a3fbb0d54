"""How one column's readings, and the value that it holds, become a step's evidence."""

import math
from enum import IntEnum

from streamfilter.engine.events import Event
from streamfilter.engine.records import Int8, Int16, Record
from streamfilter.hmm.jit import fused_kernel


class Reducer(IntEnum):
    LAST = 0
    ANY = 1
    MIN = 2
    MAX = 3
    MEAN = 4
    CHANGED = 5
    COUNT = 6


class Column(Record):
    """What the model says of an input column."""

    hold: float
    reducer: Int8
    width: Int16  # of the channel that it is in
    evidence: Int16  # the evidence column that it fills


class Hold(Record):
    """A column of a timed model."""

    value: float = math.nan  # the last that was not missing
    until: float = -math.inf
    cut: bool  # by a gap; `until` is kept, for the value may turn out to stand
    assured: bool
    stamped: bool
    reduced: float = math.nan  # the open step's evidence so far
    weight: float


@fused_kernel
def add_reading(column: Column, hold: Hold, event: Event, value: float, time: float) -> bool:
    """Returns whether it makes the step's evidence true, which nothing can then take back."""
    reducer, piece = column.reducer, value
    if reducer == Reducer.CHANGED:
        piece = 1.0 if abs(value - hold.value) > 0 else 0.0
    hold.value, hold.until, hold.cut = value, time + column.hold, False
    hold.assured, hold.stamped = event.assured, event.stamped
    is_pulse = reducer == Reducer.ANY or reducer == Reducer.CHANGED
    if event.undated:  # it says what is so, but not that anything happened now
        if not (column.hold or is_pulse or reducer == Reducer.COUNT):
            hold.reduced, hold.weight = value, 1.0
        return False
    # A held value is weighted by its time in force, which has yet to pass.
    weight = 0.0 if column.hold else 1.0
    piece = 1.0 if reducer == Reducer.COUNT else piece
    hold.reduced, hold.weight = _reduce(reducer, hold.reduced, hold.weight, piece, weight)
    return is_pulse and piece == 1


@fused_kernel
def with_hold(column: Column, hold: Hold, start: float, end: float) -> tuple[float, float]:
    """The step's reduction and weight, counting whatever is held between two times."""
    reducer, duration = column.reducer, min(hold.until, end) - start
    if duration <= 0 or hold.cut:
        return hold.reduced, hold.weight
    piece = 0.0 if reducer == Reducer.CHANGED or reducer == Reducer.COUNT else hold.value
    return _reduce(reducer, hold.reduced, hold.weight, piece, duration)


@fused_kernel
def _reduce(
    reducer: int, reduced: float, total: float, piece: float, weight: float
) -> tuple[float, float]:
    if reduced != reduced or reducer == Reducer.LAST or (reducer == Reducer.MEAN and total == 0):
        reduced = piece
    elif reducer == Reducer.MEAN:  # in this form a steady value stays exact, however often it comes
        reduced += (piece - reduced) * (weight / (total + weight))
    elif reducer == Reducer.COUNT:
        reduced += piece
    else:
        reduced = min(reduced, piece) if reducer == Reducer.MIN else max(reduced, piece)
    return reduced, total + weight
