"""Events, in order of time, to each step's evidence.

Functions that return a bool stop when the buffer of runs is full, and go on when called again.
"""

import math
from typing import NamedTuple

from streamfilter.engine import signals
from streamfilter.engine.cells import Cell, is_loss, is_of_gateway, is_offline
from streamfilter.engine.context import Context, Memory
from streamfilter.engine.events import ABSENT, Event, Kind
from streamfilter.engine.holds import Column, Hold, Reducer, add_reading, with_hold
from streamfilter.engine.records import Int8, Record, Table
from streamfilter.engine.runs import Operation, Run, Runs, add_run, is_full, latest_evidence
from streamfilter.engine.settings import Settings
from streamfilter.hmm.jit import Floats, fused_kernel, inlined, kernel
from streamfilter.hmm.model import Hmm


class Timeline(Record):
    begun: bool
    newest: float  # the time that it has reached
    heard: float  # the time of the latest reading with a value
    spoke: bool  # an event fell in the open step
    offline: bool
    interrupted: bool  # a gap, or a sensor going offline, came after the latest value
    doubted: bool  # a change of model took its state away, and no value has come since
    rule: Int8  # without `step`: that moved into the last step


class Lines(NamedTuple):
    """By place."""

    timelines: Table[Timeline]
    cells: Table[Table[Cell]]
    holds: Table[Table[Hold]]  # none without `step`
    memories: Table[Table[Memory]]


class Timing(NamedTuple):
    step: float
    stale_after: float
    columns: Table[Column]


def timing_of(model: Hmm, settings: Settings) -> Timing:
    parts = [(c, part) for c in model.channels.values() for part in range(c.width)]
    columns = Column.table(
        len(parts),
        hold=[channel.sensor.hold for channel, _ in parts],
        reducer=[Reducer[channel.sensor.reduce.upper()] for channel, _ in parts],
        width=[channel.width for channel, _ in parts],
        evidence=[channel.evidence + part for channel, part in parts],
    )
    return Timing(float(model.step), float(settings.stale_after), columns)


@fused_kernel
def take(
    timing: Timing,
    context: Context | None,
    lines: Lines,
    runs: Runs,
    place: int,
    time: float,
    event: Event,
    values: Floats,
) -> bool:
    """Apply an event that is no older than the timeline."""
    line = lines.timelines[place]
    if not line.begun:
        _begin(lines, place, time)
        if context is not None:
            for i in range(len(lines.memories[place])):
                lines.memories[place][i] = context.blank[0]
        _add(timing, runs, Operation.BEGIN, place, line)
    if not advance(timing, context, lines, runs, place, time):
        return False
    if time > line.heard + timing.stale_after:  # the tracker must see that it went stale
        _add(timing, runs, Operation.LOOK, place, line)
    was_doubted, heard, line.spoke, urgent = line.doubted, line.heard, True, False
    if event.kind == Kind.READING:
        urgent = _read(timing, lines, place, event, values)
        if context is not None:
            urgent |= signals.watch(context, lines.memories[place], values, time, event.undated)
    elif event.kind == Kind.SET:
        line.heard, line.offline, line.doubted = time, False, False
        _add(timing, runs, Operation.SET, place, line).source = event.state
        _add(timing, runs, Operation.OPEN if timing.step else Operation.LOOK, place, line)
        return True
    else:
        _note_availability(timing, lines, place, event.kind, values)
    if was_doubted and not line.doubted:
        _add(timing, runs, Operation.UNDECIDE, place, line)
    elif timing.step and line.heard > heard + 2 * timing.stale_after:
        _add(timing, runs, Operation.RECONSIDER, place, line)
    if event.kind == Kind.READING and not timing.step:
        run, evidence = _add(timing, runs, Operation.CLOSE, place, line), latest_evidence(runs)
        run.count = 1
        for i in range(len(values)):
            if values[i] != ABSENT:
                evidence[timing.columns[i].evidence] = values[i]
        if context is not None:
            memories = lines.memories[place]
            run.rule, _ = signals.work_out(
                context, context.signals, memories, evidence, time, 0.0, True
            )
            line.rule = run.rule
    else:
        usual = Operation.UNDATED if event.undated else Operation.OPEN
        peek(timing, context, lines, runs, place, Operation.URGENT if urgent else usual)
    return True


@inlined
def _add(timing: Timing, runs: Runs, operation: int, place: int, line: Timeline) -> Run:
    stale_at = -math.inf if line.offline or line.doubted else line.heard + timing.stale_after
    return add_run(runs, operation, place, line.newest, stale_at)


@kernel
def _begin(lines: Lines, place: int, time: float) -> None:
    line = lines.timelines[place]
    line.begun, line.newest, line.heard, line.spoke = True, time, time, True
    line.offline = line.interrupted = line.doubted = False
    for cell in lines.cells[place]:
        cell.latest, cell.offline, cell.unreachable = math.nan, False, False
    for hold in lines.holds[place]:
        hold.value, hold.until, hold.cut = math.nan, -math.inf, False
        hold.reduced, hold.weight = math.nan, 0.0


@fused_kernel
def _read(timing: Timing, lines: Lines, place: int, event: Event, values: Floats) -> bool:
    """Returns whether the state may switch at once."""
    line, cells, holds = lines.timelines[place], lines.cells[place], lines.holds[place]
    time, urgent, has_value = line.newest, False, len(values) == 0
    for i in range(len(values)):
        value, cell = values[i], cells[i]
        if value == ABSENT:
            continue
        if timing.step and event.retained and holds[i].cut and value == cell.latest:
            holds[i].cut = False
            continue
        cell.latest, cell.offline, cell.unreachable = value, False, False
        has_value |= value == value
        if timing.step and value == value:
            urgent |= add_reading(timing.columns[i], holds[i], event, value, time)
        elif timing.step:
            holds[i].until = min(holds[i].until, time)
    if line.offline:
        line.offline = is_offline(cells)
    if has_value:
        line.heard, line.interrupted, line.doubted = time, False, False
    return urgent


@kernel
def _note_availability(timing: Timing, lines: Lines, place: int, kind: int, values: Floats) -> None:
    line, cells, holds = lines.timelines[place], lines.cells[place], lines.holds[place]
    for i in range(len(values)):
        if values[i] != ABSENT and (kind == Kind.GAP or kind == Kind.RESUME):
            if timing.step:
                holds[i].cut = kind == Kind.GAP
        elif values[i] != ABSENT:
            if is_of_gateway(kind):
                cells[i].unreachable = is_loss(kind)
            else:
                cells[i].offline = is_loss(kind)
            if timing.step and is_loss(kind):
                holds[i].until = min(holds[i].until, line.newest)
    if kind != Kind.GAP and kind != Kind.RESUME:
        line.offline = is_offline(cells)
    if kind != Kind.ONLINE and kind != Kind.REACHABLE:
        line.interrupted = kind != Kind.RESUME


@kernel
def cut_every_hold(lines: Lines, place: int) -> None:
    for hold in lines.holds[place]:
        hold.cut = True
    lines.timelines[place].interrupted = True


@fused_kernel
def advance(
    timing: Timing, context: Context | None, lines: Lines, runs: Runs, place: int, time: float
) -> bool:
    """Close every step that ends by `time`."""
    line, holds, step = lines.timelines[place], lines.holds[place], timing.step
    while step and line.newest // step < time // step and not is_full(runs):
        _close_steps(timing, context, lines, runs, place, time // step * step)
    if is_full(runs):
        return False
    for i in range(len(holds)):
        holds[i].reduced, holds[i].weight = with_hold(
            timing.columns[i], holds[i], line.newest, time
        )
    if context is not None and not step:
        signals.count_seconds(context, lines.memories[place], time - line.newest)
    line.newest = time
    return True


@kernel
def _close_steps(
    timing: Timing, context: Context | None, lines: Lines, runs: Runs, place: int, limit: float
) -> None:
    """One run: the open step and, if it is silent, those after it with the same evidence."""
    line, holds, step = lines.timelines[place], lines.holds[place], timing.step
    start = line.newest // step * step
    run, evidence = _add(timing, runs, Operation.CLOSE, place, line), latest_evidence(runs)
    run.time, run.blind = start + step, line.interrupted
    same_until = take_step_evidence(timing, holds, line.newest, evidence)
    for column in timing.columns:
        run.blind &= math.isnan(evidence[column.evidence])
    if context is not None:
        memories = lines.memories[place]
        run.rule, same_for = signals.work_out(
            context, context.signals, memories, evidence, start, step, True
        )
        same_until = min(same_until, start + (1 + same_for) * step)
    end = start + step
    if not line.spoke:
        run.same_until, end = same_until, min(same_until, limit)
    if context is not None:
        signals.pass_time(context.signals, lines.memories[place], evidence, end - start - step)
    run.count = round((end - start) / step)
    line.newest, line.spoke = end, False


@fused_kernel
def take_step_evidence(
    timing: Timing, holds: Table[Hold], newest: float, evidence: Floats
) -> float:
    """Finish the step that `newest` is in. Returns when the first that lacks a hold begins."""
    end, expiry = (newest // timing.step + 1) * timing.step, math.inf
    for i in range(len(holds)):
        column, hold = timing.columns[i], holds[i]
        value, _ = with_hold(column, hold, newest, end)
        evidence[column.evidence] = value
        hold.reduced, hold.weight = math.nan, 0.0
        if value == value:
            expiry = min(expiry, end if hold.cut else max(hold.until, end))
    return expiry if expiry == math.inf else -(-expiry // timing.step) * timing.step


@fused_kernel
def peek(
    timing: Timing, context: Context | None, lines: Lines, runs: Runs, place: int, operation: int
) -> None:
    """The open step's evidence, as if nothing more will arrive in it."""
    line, holds = lines.timelines[place], lines.holds[place]
    if not timing.step:
        _add(timing, runs, Operation.LOOK, place, line)
        return
    run = _add(timing, runs, operation, place, line)
    evidence, end = latest_evidence(runs), (line.newest // timing.step + 1) * timing.step
    for i in range(len(holds)):
        column = timing.columns[i]
        if column.reducer != Reducer.COUNT:
            evidence[column.evidence], _ = with_hold(column, holds[i], line.newest, end)
    if context is not None:
        memories, start = lines.memories[place], end - timing.step
        run.rule, _ = signals.work_out(
            context, context.signals, memories, evidence, start, timing.step, False
        )


@kernel
def copy_entity(lines: Lines, runs: Runs, source: int, place: int) -> None:
    """Its timeline now, and its track when the tracker gets to this run."""
    copy_line(lines, source, place)
    add_run(runs, Operation.COPY, place, lines.timelines[place].newest, math.inf).source = source


@kernel
def copy_line(lines: Lines, source: int, place: int) -> None:
    lines.timelines[place] = lines.timelines[source]
    for i in range(len(lines.cells[source])):
        lines.cells[place][i] = lines.cells[source][i]
    for i in range(len(lines.holds[source])):
        lines.holds[place][i] = lines.holds[source][i]
    for i in range(len(lines.memories[source])):
        lines.memories[place][i] = lines.memories[source][i]
