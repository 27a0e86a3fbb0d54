"""Giving an entity's copies its events in order of time, whatever order they come in."""

import math
from enum import IntEnum
from typing import NamedTuple

from streamfilter.engine import pending, timeline
from streamfilter.engine.context import Context
from streamfilter.engine.events import Event, Kind
from streamfilter.engine.pending import Pool, Queue
from streamfilter.engine.records import Table
from streamfilter.engine.runs import HEAD, SETTLED, TRAILING, Runs
from streamfilter.engine.screening import MAX_PENDING
from streamfilter.engine.timeline import Lines, Timing
from streamfilter.hmm.jit import Floats, fused_kernel, kernel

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


@fused_kernel
def move_watermark(order: Order, queue: Queue, begun: bool, event: Event, time: float) -> None:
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
    while node and pool.events[node].kind != Kind.SET:  # a correction keeps its time
        pool.events[node].stamp, queue.unchanged, queue.trailing = (
            time,
            min(queue.unchanged, count),
            0,
        )
        node = pool.links[node].later


@fused_kernel
def take_in_order(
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
        # The copy is not stored, and without it `trailing` is a node of some earlier pool.
        has_copy = lines.timelines[head + TRAILING].begun and queue.trailing
        if not has_copy or pool.events[queue.trailing].stamp > cursor.time:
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
