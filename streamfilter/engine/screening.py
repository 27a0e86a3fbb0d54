"""Which events count: the rules for stamps, repeats, retained messages and new entities."""

import math

from streamfilter.durations import MINUTE
from streamfilter.engine.cells import Cell, is_loss, is_of_gateway
from streamfilter.engine.events import ABSENT, Event, Kind, Outcome
from streamfilter.engine.holds import Reducer
from streamfilter.engine.pending import Pool, Queue, last_node_by
from streamfilter.engine.records import Table
from streamfilter.engine.timeline import Lines, Timing
from streamfilter.hmm.jit import Floats, fused_kernel, kernel

MAX_AHEAD = 5 * MINUTE
MAX_PENDING = 4096  # an entity's events inside `late`; more move its watermark up


@fused_kernel
def screen_values(timing: Timing, lines: Lines, head: int, event: Event, values: Floats) -> int:
    """Values that do not count are made absent. A retained event may become a resumption."""
    begun = lines.timelines[head].begun
    if event.kind == Kind.OFFLINE or event.kind == Kind.ONLINE or is_of_gateway(event.kind):
        counts = begun and _changes_availability(lines.cells[head], event.kind, values)
    elif event.kind != Kind.READING:
        counts = begun
    else:
        if event.retained:
            _drop_old_news(timing, lines, head, event, values)
        counts = len(values) == 0 and not event.retained
        for value in values:  # where time passes by itself, only a value starts an entity
            counts |= value != ABSENT and (begun or value == value or not timing.step)
    return Outcome.APPLIED.value if counts else Outcome.IGNORED.value


@fused_kernel
def screen_stamp(timing: Timing, pool: Pool, queue: Queue, event: Event, values: Floats) -> int:
    """Of an entity that has begun. Values that repeat are made absent."""
    if event.stamp < queue.watermark:
        return Outcome.LATE.value
    if queue.length >= MAX_PENDING and event.stamp < pool.events[queue.oldest].stamp:
        return Outcome.LATE.value
    node, _ = last_node_by(pool, queue, event.stamp)
    if node and pool.events[node].stamp == event.stamp and event.kind == Kind.READING:
        return _drop_repeats(timing, pool, node, values)
    return Outcome.APPLIED.value


@kernel
def _changes_availability(cells: Table[Cell], kind: int, values: Floats) -> bool:
    changes = False
    for i in range(len(values)):
        is_lost = cells[i].unreachable if is_of_gateway(kind) else cells[i].offline
        changes |= values[i] != ABSENT and is_lost != is_loss(kind)
    return changes


@kernel
def _drop_old_news(timing: Timing, lines: Lines, head: int, event: Event, values: Floats) -> None:
    """A retained value counts only for a held sensor: if it is new, or mends a cut hold."""
    line, column, has_news = lines.timelines[head], 0, False
    while column < len(values):
        end, differs = column + timing.columns[column].width, False
        for part in range(column, end):
            latest = lines.cells[head][part].latest if line.begun else math.nan
            differs |= values[part] != ABSENT and not _same(latest, values[part])
        counts = False
        if timing.columns[column].hold:
            hold = lines.holds[head][column]
            counts = differs or (line.begun and hold.cut and hold.until > line.newest)
        if not counts:
            _make_absent(values, column, end)
        column, has_news = end, has_news or (counts and differs)
    for value in values:
        if value != ABSENT and not has_news:
            event.kind, event.stamp = Kind.RESUME, math.nan


@kernel
def _drop_repeats(timing: Timing, pool: Pool, youngest: int, values: Floats) -> int:
    """Drop each value that equals its sensor's latest at this stamp; or any, if it is counted."""
    column, stamp, outcome = 0, pool.events[youngest].stamp, Outcome.REPEAT.value
    while column < len(values):
        end, node = column + timing.columns[column].width, youngest
        while node and pool.events[node].stamp == stamp:
            earlier = pool.values[node]
            if pool.events[node].kind == Kind.READING and earlier[column] != ABSENT:
                repeated = True
                for part in range(column, end):
                    repeated &= _same(earlier[part], values[part])
                if repeated:
                    _make_absent(values, column, end)
                if timing.columns[column].reducer != Reducer.COUNT:
                    break
            node = pool.links[node].earlier
        if values[column] != ABSENT:
            outcome = Outcome.APPLIED.value
        column = end
    return outcome


@fused_kernel
def _same(a: float, b: float) -> bool:
    return a == b or (a != a and b != b)


@fused_kernel
def _make_absent(values: Floats, column: int, end: int) -> None:
    for part in range(column, end):
        values[part] = ABSENT
