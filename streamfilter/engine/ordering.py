"""Taking each event of a batch through its stages, which turns it into runs."""

import math
from typing import NamedTuple

from streamfilter.durations import YEAR
from streamfilter.engine import forecasts, pending, timeline
from streamfilter.engine.context import Context
from streamfilter.engine.events import Event, Kind, Outcome
from streamfilter.engine.queueing import Order, Stage, move_watermark, take_in_order
from streamfilter.engine.records import Table
from streamfilter.engine.runs import HEAD, SCRATCH, SETTLED, Operation, Runs, is_full
from streamfilter.engine.screening import MAX_AHEAD, screen_stamp, screen_values
from streamfilter.engine.timeline import Lines, Timing
from streamfilter.hmm.jit import Bytes, Floats, Ints, fused_kernel, kernel

# A device's clock counts from 1970 until it is set.
UNSET_CLOCK, SET_CLOCK = YEAR, 30 * YEAR


class Work(NamedTuple):
    rows: Ints
    events: Table[Event]
    values: Floats
    outcomes: Bytes
    population: int
    report_all: bool  # an event that is not applied is reported on like a probe
    is_timer: bool  # its projections are kept
    deaf_since: float  # projections hold nothing past this
    known_time: float  # the clock has once shown this, so no stamp up to it is in the future
    is_live: bool  # so arrivals are real


@kernel
def admit(
    timing: Timing,
    context: Context | None,
    lines: Lines,
    order: Order,
    runs: Runs,
    work: Work,
    is_first: bool,
) -> tuple[int, bool]:
    """Fill the buffer, from the cursor on. Returns its runs' count, and whether that is all."""
    cursor = runs.cursor[0]
    cursor.used = 0
    if is_first:
        cursor.event, cursor.stage, cursor.is_settling = 0, Stage.SCREEN, False
        cursor.population = work.population
    while cursor.event < len(work.rows) and not is_full(runs):
        row, event = work.rows[cursor.event], work.events[cursor.event]
        if cursor.stage == Stage.SCREEN:
            cursor.stage = (
                Stage.DONE.value if row < 0 else _screen(timing, lines, order, runs, work)
            )
        is_ready = overdue = False
        if Stage.SETTLE <= cursor.stage <= Stage.TAKE:
            is_ready = take_in_order(
                timing, context, lines, order, runs, row, event, work.values[cursor.event]
            )
            if is_ready:
                overdue = _note_arrival(lines, order, row, event, cursor.time)
                # The timer will tell what a backlog of unknown times comes to, once it is all in.
                overdue |= event.undated and work.deaf_since < math.inf
        elif cursor.stage == Stage.PROJECT:
            is_ready = _project(
                timing, context, lines, runs, work.deaf_since - _to_clock(order, row)
            )
        if is_ready:
            run = runs.table[cursor.used - 1]
            run.reports, run.is_projection = True, cursor.stage == Stage.PROJECT
            run.overdue, run.to_clock, cursor.stage = overdue, _to_clock(order, row), Stage.DONE
            if context is not None and context.forecast_steps:
                forecasts.begin_ahead(timing, context, lines, runs, run.place)
                cursor.stage = Stage.FORECAST
        if context is not None and cursor.stage == Stage.FORECAST:
            is_listed = forecasts.list_rules_ahead(timing, context, lines, runs)
            cursor.stage = Stage.DONE if is_listed else Stage.FORECAST
        if cursor.stage == Stage.DONE:
            cursor.event, cursor.stage = cursor.event + 1, Stage.SCREEN
    return cursor.used, cursor.event == len(work.rows)


@fused_kernel
def _to_clock(order: Order, row: int) -> float:
    return 0.0 if math.isnan(order.late) else order.queues[row].to_clock


@fused_kernel
def _screen(timing: Timing, lines: Lines, order: Order, runs: Runs, work: Work) -> int:
    """Give the event its outcome and its time. Returns its next stage."""
    cursor = runs.cursor[0]
    row, event, values = (
        work.rows[cursor.event],
        work.events[cursor.event],
        work.values[cursor.event],
    )
    head, has_queue = row * order.copies + HEAD, not math.isnan(order.late)
    line, outcome = lines.timelines[head], Outcome.APPLIED.value
    if event.kind != Kind.PROBE:
        outcome = screen_values(timing, lines, head, event, values)
    if work.is_live and event.stamp < UNSET_CLOCK and line.newest > SET_CLOCK:
        event.stamp = math.nan  # it has restarted, and has yet to set its clock again
    event.stamped = not math.isnan(event.stamp)
    if event.stamped and event.kind != Kind.PROBE and outcome == Outcome.APPLIED:
        if event.stamp > max(event.arrival, work.known_time) + MAX_AHEAD:
            outcome = Outcome.FUTURE.value
        elif has_queue and line.begun:
            outcome = screen_stamp(timing, order.pool, order.queues[row], event, values)
    if outcome == Outcome.APPLIED and event.kind != Kind.PROBE and not line.begun:
        if cursor.population >= order.max_entities:
            outcome = Outcome.MAX_ENTITIES.value
        else:
            cursor.population += 1
    work.outcomes[cursor.event] = outcome

    if event.stamped:
        cursor.time = event.stamp
    elif event.kind == Kind.READING:
        cursor.time = max(event.arrival, order.arrivals[row])
    else:
        cursor.time = max(event.arrival - _to_clock(order, row), line.newest)
    if event.kind == Kind.PROBE or outcome != Outcome.APPLIED:
        if not (line.begun and (event.kind == Kind.PROBE or work.report_all)):
            return Stage.DONE.value
        cursor.time = line.newest if outcome == Outcome.FUTURE else max(cursor.time, line.newest)
        _begin_projection(lines, order, runs, work, head)
        return Stage.PROJECT.value
    if order.keeps_projection:
        lines.timelines[head + order.copies - 1].begun = False
    if not has_queue:
        cursor.time = max(cursor.time, line.newest) if line.begun else cursor.time
        return Stage.TAKE.value
    if line.newest < UNSET_CLOCK and cursor.time > SET_CLOCK:
        pending.clear(order.pool, order.queues, work.rows[cursor.event : cursor.event + 1])
        line.begun = lines.timelines[head + SETTLED].begun = False
    move_watermark(order, order.queues[row], line.begun, event, cursor.time)
    return Stage.SETTLE.value


@fused_kernel
def _note_arrival(lines: Lines, order: Order, row: int, event: Event, time: float) -> bool:
    """Returns whether the event was late, which leaves the head behind what the timer has told."""
    newest = lines.timelines[row * order.copies + HEAD].newest
    if time < newest:
        return True
    if event.kind != Kind.GAP and event.kind != Kind.RESUME:
        order.arrivals[row] = max(order.arrivals[row], event.arrival)
        if not math.isnan(order.late):
            order.queues[row].to_clock = order.arrivals[row] - newest
    return False


@fused_kernel
def _begin_projection(lines: Lines, order: Order, runs: Runs, work: Work, head: int) -> None:
    cursor, kept = runs.cursor[0], head + order.copies - 1
    source, cursor.place = head, SCRATCH
    if order.keeps_projection and work.deaf_since == math.inf:
        if lines.timelines[kept].begun and lines.timelines[kept].newest <= cursor.time:
            source = kept
        if work.is_timer:
            cursor.place = kept
    if source != cursor.place:
        timeline.copy_entity(lines, runs, source, cursor.place)


@kernel
def _project(
    timing: Timing, context: Context | None, lines: Lines, runs: Runs, deaf_since: float
) -> bool:
    place, time = runs.cursor[0].place, runs.cursor[0].time
    line = lines.timelines[place]
    while True:
        stop = min(time, deaf_since) if line.newest < deaf_since else time
        if line.newest >= deaf_since:
            timeline.cut_every_hold(lines, place)
        if not timeline.advance(timing, context, lines, runs, place, stop):
            return False
        if stop == time:
            timeline.peek(timing, context, lines, runs, place, Operation.OPEN)
            return True
