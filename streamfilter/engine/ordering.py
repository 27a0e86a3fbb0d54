"""Which events count, and in what order: the rules for stamps, repeats and retained messages."""

import math
from typing import NamedTuple

from streamfilter.durations import MINUTE, YEAR
from streamfilter.engine import pending, timeline
from streamfilter.engine.events import (
    ABSENT,
    APPLIED,
    FUTURE,
    IGNORED,
    KIND,
    LATE,
    OFFLINE,
    ONLINE,
    PROBE,
    REPEAT,
    RETAINED,
    STAMP,
    VALUES,
)
from streamfilter.engine.pending import (
    ARRIVED,
    EARLIER,
    EVENT,
    HAS_STAMPS,
    LATER,
    LENGTH,
    OLDEST,
    WATERMARK,
)
from streamfilter.engine.runs import FORK, HEAD, PROJECTION, REWIND, SETTLED, Runs, add_run
from streamfilter.engine.timeline import BEGUN, HOLD, IS_OFFLINE, LATEST, NEWEST, WIDTH, Timing
from streamfilter.hmm.forward import copy
from streamfilter.hmm.jit import Bytes, Floats, Ints, kernel

MAX_AHEAD = 5 * MINUTE
MAX_PENDING = 4096  # an entity's events inside `late`; more move its watermark up
# A device's clock counts from 1970 until it is set.
UNSET_CLOCK, SET_CLOCK = YEAR, 30 * YEAR


class Timelines(NamedTuple):
    records: Floats  # entities by records by fields
    queues: Floats
    pool: Floats
    projection: Floats


@kernel
def admit(
    timing: Timing,
    timelines: Timelines,
    runs: Runs,
    rows: Ints,
    events: Floats,
    arrival: float,
    outcomes: Bytes,
    start: int,
    report_all: bool,
) -> int:
    """Turn events into runs, from `start` until there may be no room. Returns where it stopped.

    Values that do not count are made absent in `events`. With `report_all`, an event that is not
    applied is reported on like a probe.
    """
    stamped = not math.isnan(timing.late)
    runs_per_event = len(timing.columns) + 5 if timing.step else 3
    for i in range(start, len(rows)):
        row, event = rows[i], events[i]
        if row < 0:
            continue
        records, queue = timelines.records[row], timelines.queues[row]
        waiting = queue[LENGTH] if stamped else 0
        if runs.used[0] + 2 * (waiting + 2) * runs_per_event > len(runs.table):
            return i
        head = records[HEAD]
        now = head[NEWEST] + max(arrival - queue[ARRIVED], 0.0)
        time = max(arrival, queue[ARRIVED]) if math.isnan(event[STAMP]) else event[STAMP]
        if event[KIND] > RETAINED and math.isnan(event[STAMP]):  # not a reading
            time = now
        if event[KIND] != PROBE:
            outcomes[i] = _screen(timing, timelines.pool, head, queue, event, time, arrival)
        if event[KIND] == PROBE or outcomes[i] != APPLIED:
            if head[BEGUN] and (event[KIND] == PROBE or report_all):
                until = head[NEWEST] if outcomes[i] == FUTURE else max(time, head[NEWEST])
                _probe(timing, runs, row, head, timelines.projection, until)
                to_clock = queue[ARRIVED] - head[NEWEST]
                timeline.ask_for_report(timing, runs, timelines.projection, i, to_clock, False)
            continue
        if stamped and head[NEWEST] < UNSET_CLOCK and time > SET_CLOCK:
            pending.clear_queues(timelines.pool, timelines.queues, rows[i : i + 1])
            head[BEGUN] = records[SETTLED, BEGUN] = 0
        if stamped:
            _take_stamped(timing, timelines.pool, runs, row, records, queue, event, time, arrival)
        else:
            timeline.take(timing, runs, row, HEAD, head, max(time, head[NEWEST]), event)
        is_late = stamped and time < head[NEWEST]
        if not is_late:
            queue[ARRIVED] = max(queue[ARRIVED], arrival)
        # A late event leaves the head behind what the timer has told, so the timer is due again.
        to_clock = queue[ARRIVED] - head[NEWEST]
        timeline.ask_for_report(timing, runs, head, i, to_clock, is_late)
    return len(rows)


@kernel
def _probe(timing: Timing, runs: Runs, row: int, head: Floats, spare: Floats, time: float) -> None:
    copy(head, spare)
    add_run(runs, FORK, row, PROJECTION, 0.0, time)
    timeline.advance(timing, runs, row, PROJECTION, spare, time)
    timeline.peek(timing, runs, row, PROJECTION, spare, False)


@kernel
def _screen(
    timing: Timing,
    pool: Floats,
    head: Floats,
    queue: Floats,
    event: Floats,
    time: float,
    arrival: float,
) -> int:
    if event[KIND] == OFFLINE or event[KIND] == ONLINE:
        return APPLIED if head[BEGUN] and _changes_availability(timing, head, event) else IGNORED
    if event[KIND] == RETAINED:
        _drop_old_news(timing, head, event)
    if _is_empty(event) and (len(timing.columns) > 0 or event[KIND] == RETAINED):
        return IGNORED
    if math.isnan(event[STAMP]):
        return APPLIED
    if time > arrival + MAX_AHEAD:
        return FUTURE
    if head[BEGUN] and time < queue[WATERMARK]:
        return LATE
    if queue[LENGTH] >= MAX_PENDING and time < pool[int(queue[OLDEST]), EVENT + STAMP]:
        return LATE
    node = pending.last_node_by(pool, queue, time)
    if node and pool[node, EVENT + STAMP] == time:
        _drop_repeats(timing, pool, node, event)
        if _is_empty(event):
            return REPEAT
    return APPLIED


@kernel
def _take_stamped(
    timing: Timing,
    pool: Floats,
    runs: Runs,
    row: int,
    records: Floats,
    queue: Floats,
    event: Floats,
    time: float,
    arrival: float,
) -> None:
    head, settled = records[HEAD], records[SETTLED]
    if not head[BEGUN]:
        queue[WATERMARK] = -math.inf
    # A backlog's unstamped events all seem to happen now, which must not cost its stamped ones.
    if not math.isnan(event[STAMP]):
        queue[HAS_STAMPS] = 1
        _keep_availability_before(pool, queue, time)
    if event[KIND] <= RETAINED and not (queue[HAS_STAMPS] and math.isnan(event[STAMP])):
        queue[WATERMARK] = max(queue[WATERMARK], min(time, arrival) - timing.late)
    while queue[LENGTH]:
        oldest = pool[int(queue[OLDEST]), EVENT:]
        if oldest[STAMP] >= queue[WATERMARK]:
            if queue[LENGTH] < MAX_PENDING or oldest[STAMP] > time:
                break
            queue[WATERMARK] = oldest[STAMP]
        timeline.take(timing, runs, row, SETTLED, settled, oldest[STAMP], oldest)
        pending.drop_oldest(pool, queue)
    pending.insert(pool, queue, pending.last_node_by(pool, queue, time), event, time)
    node = int(queue[pending.YOUNGEST])
    if head[BEGUN] and time < head[NEWEST]:
        copy(settled, head)
        add_run(runs, REWIND, row, HEAD, 0.0, time)
        node = int(queue[OLDEST])
    while node:
        timeline.take(timing, runs, row, HEAD, head, pool[node, EVENT + STAMP], pool[node, EVENT:])
        node = int(pool[node, LATER])


@kernel
def _keep_availability_before(pool: Floats, queue: Floats, time: float) -> None:
    """Availability has no stamp, but it is no later than a reading that follows it in order."""
    node = int(queue[pending.YOUNGEST])
    while node and pool[node, EVENT + STAMP] > time:
        if pool[node, EVENT + KIND] <= RETAINED:
            return
        node = int(pool[node, EARLIER])
    node = int(pool[node, LATER] if node else queue[OLDEST])
    while node:
        pool[node, EVENT + STAMP] = time
        node = int(pool[node, LATER])


@kernel
def _changes_availability(timing: Timing, head: Floats, event: Floats) -> bool:
    for column in range(len(timing.columns)):
        was_offline = timeline.cell_of(timing, head, column)[IS_OFFLINE] != 0
        if event[VALUES + column] != ABSENT and was_offline != (event[KIND] == OFFLINE):
            return True
    return False


@kernel
def _drop_old_news(timing: Timing, head: Floats, event: Floats) -> None:
    """A retained value counts only for a held sensor, and only if it differs from the latest."""
    column = 0
    while column < len(timing.columns):
        end, differs = column + int(timing.columns[column, WIDTH]), False
        for part in range(column, end):
            latest = timeline.cell_of(timing, head, part)[LATEST] if head[BEGUN] else math.nan
            differs |= not _same(latest, event[VALUES + part])
        if not (differs and timing.columns[column, HOLD]):
            _make_absent(event, column, end)
        column = end


@kernel
def _drop_repeats(timing: Timing, pool: Floats, youngest: int, event: Floats) -> None:
    """Drop each value that equals its sensor's latest at this stamp."""
    column = 0
    while column < len(timing.columns):
        end, node = column + int(timing.columns[column, WIDTH]), youngest
        while node and pool[node, EVENT + STAMP] == event[STAMP]:
            earlier = pool[node, EVENT:]
            if earlier[KIND] <= RETAINED and earlier[VALUES + column] != ABSENT:
                repeated = True
                for part in range(VALUES + column, VALUES + end):
                    repeated &= _same(earlier[part], event[part])
                if repeated:
                    _make_absent(event, column, end)
                break
            node = int(pool[node, EARLIER])
        column = end


@kernel
def _same(a: float, b: float) -> bool:
    return a == b or (a != a and b != b)


@kernel
def _make_absent(event: Floats, column: int, end: int) -> None:
    for part in range(VALUES + column, VALUES + end):
        event[part] = ABSENT


@kernel
def _is_empty(event: Floats) -> bool:
    empty = True
    for value in event[VALUES:]:
        empty &= value == ABSENT
    return empty
