"""Putting each entity's events in order of time, and turning them into runs."""

import math
from enum import IntEnum
from typing import NamedTuple

from streamfilter.durations import YEAR
from streamfilter.engine import forecasts, pending, timeline
from streamfilter.engine.context import Context
from streamfilter.engine.events import Event, Kind, Outcome
from streamfilter.engine.pending import Pool, Queue
from streamfilter.engine.records import Table
from streamfilter.engine.runs import HEAD, SCRATCH, SETTLED, TRAILING, Operation, Runs, is_full
from streamfilter.engine.screening import MAX_AHEAD, MAX_PENDING, screen_stamp, screen_values
from streamfilter.engine.timeline import Lines, Timing
from streamfilter.hmm.jit import Bytes, Floats, Ints, fused_kernel, kernel

# A device's clock counts from 1970 until it is set.
UNSET_CLOCK, SET_CLOCK = YEAR, 30 * YEAR
HEADROOM, FADING = 1.25, 0.99  # of the lateness that the trailing copy allows for


class Stage(IntEnum):
    """Of one event. Any but the first may fill the buffer of runs, and is then entered again."""

    SCREEN = 0
    SETTLE = 1
    TRAIL = 2
    TAKE = 3
    PROJECT = 4
    FORECAST = 5
    DONE = 6


class Order(NamedTuple):
    copies: int
    keeps_projection: bool  # as the last copy
    late: float  # NaN where no reading has a stamp, and there are no queues
    max_entities: int
    max_waiting: int
    arrivals: Floats  # by row: when the latest event that was on time arrived
    queues: Table[Queue]
    pool: Pool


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
            is_ready = _take(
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
    _move_watermark(order, order.queues[row], line.begun, event, cursor.time)
    return Stage.SETTLE.value


@fused_kernel
def _move_watermark(order: Order, queue: Queue, begun: bool, event: Event, time: float) -> None:
    if not begun:
        queue.watermark = -math.inf
    if event.stamped:
        queue.has_stamps = True
        _keep_availability_before(order.pool, queue, time)
    # A backlog's unstamped readings all seem to happen now, which must not cost its stamped ones.
    if event.kind == Kind.READING and (event.stamped or not queue.has_stamps):
        queue.watermark = max(queue.watermark, min(time, event.arrival) - order.late)


@fused_kernel
def _keep_availability_before(pool: Pool, queue: Queue, time: float) -> None:
    """Availability has no stamp, but it is no later than a reading that follows it in order."""
    node, count = queue.youngest, queue.length + 0
    while node and pool.events[node].stamp > time:
        if pool.events[node].kind == Kind.READING:
            return
        node, count = pool.links[node].earlier, count - 1
    node = pool.links[node].later if node else queue.oldest
    while node:
        pool.events[node].stamp, queue.unchanged, queue.trailing = (
            time,
            min(queue.unchanged, count),
            0,
        )
        node = pool.links[node].later


@fused_kernel
def _take(
    timing: Timing,
    context: Context | None,
    lines: Lines,
    order: Order,
    runs: Runs,
    row: int,
    event: Event,
    values: Floats,
) -> bool:
    """With stamps: settle what the watermark has passed, queue the event, and bring up the head."""
    cursor, pool, head = runs.cursor[0], order.pool, row * order.copies + HEAD
    has_queue = not math.isnan(order.late)
    while True:
        place, time, next_event, next_values = head, cursor.time, event, values
        if has_queue:
            queue = order.queues[row]
            if cursor.stage == Stage.SETTLE and not _can_settle(order, queue, time):
                _enqueue(lines, pool, queue, runs, head, event, values)
            if cursor.stage == Stage.TRAIL:
                _trail(lines, pool, queue, runs, head)
            cursor.is_settling = cursor.stage != Stage.TAKE
            node = queue.oldest if cursor.stage == Stage.SETTLE else cursor.node
            if cursor.is_settling:
                place = head + (SETTLED if cursor.stage == Stage.SETTLE else TRAILING)
            next_event, next_values = pool.events[node], pool.values[node]
            time = next_event.stamp
        if not timeline.take(timing, context, lines, runs, place, time, next_event, next_values):
            return False
        if not has_queue:
            return True
        if cursor.stage == Stage.SETTLE:
            pending.drop(pool, order.queues[row], order.queues[row].oldest)
            continue
        if cursor.stage == Stage.TRAIL:
            order.queues[row].trailing = cursor.node
        cursor.node = pool.links[cursor.node].later
        if not cursor.node:
            return True


@fused_kernel
def _can_settle(order: Order, queue: Queue, time: float) -> bool:
    """Whether the oldest event is before the watermark, which moves up if there is no room."""
    if not queue.length:
        return False
    oldest = order.pool.events[queue.oldest].stamp
    is_crowded = queue.length >= MAX_PENDING or order.pool.stock[0].used >= order.max_waiting
    if is_crowded and oldest <= time:
        queue.watermark = max(queue.watermark, oldest)
        return True
    return oldest < queue.watermark


@kernel
def _enqueue(
    lines: Lines, pool: Pool, queue: Queue, runs: Runs, head: int, event: Event, values: Floats
) -> None:
    cursor, line = runs.cursor[0], lines.timelines[head]
    pending.insert(pool, queue, event, values, cursor.time)
    cursor.stage, cursor.node, cursor.is_settling = Stage.TAKE, queue.youngest, False
    if line.begun and cursor.time < line.newest:
        queue.lateness = max(HEADROOM * (line.newest - cursor.time), FADING * queue.lateness)
        is_behind = queue.trailing and pool.events[queue.trailing].stamp <= cursor.time
        if not (is_behind and lines.timelines[head + TRAILING].begun):
            timeline.copy_entity(lines, runs, head + SETTLED, head + TRAILING)
            queue.trailing = 0
        cursor.stage = Stage.TRAIL
        cursor.node = pool.links[queue.trailing].later if queue.trailing else queue.oldest


@fused_kernel
def _trail(lines: Lines, pool: Pool, queue: Queue, runs: Runs, head: int) -> None:
    """Once the trailing copy has come far enough, the head starts again from it."""
    cursor = runs.cursor[0]
    if pool.events[cursor.node].stamp >= lines.timelines[head].newest - queue.lateness:
        timeline.copy_entity(lines, runs, head + TRAILING, head)
        cursor.stage = Stage.TAKE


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
