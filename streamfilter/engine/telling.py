"""Which changes of state are news. A projection or a late reading goes over the same time again."""

import math

import numpy as np

from streamfilter.engine.records import Int16, Int32, Record, Table
from streamfilter.engine.reports import STATE_BASE, UNKNOWN, Change, Summary, Updates
from streamfilter.hmm.jit import Ints, fused_kernel, kernel, pinned


class Told(Record):
    """The latest change of an entity that has been told. That stands, whatever comes late."""

    state: Int16  # plus STATE_BASE
    since: float
    shift: Int16  # it was told as this many microseconds later, to have a time of its own


class News(Record):
    event: Int32
    old: Int16
    new: Int16
    time: float
    lasted: float


def news_in(updates: Updates, told: Table[Told], *, with_first: bool) -> Table[News]:
    """`with_first` counts an entity's first state, as a change from unknown."""
    summaries, changes = updates.reports.summaries, updates.changes
    found = np.empty(len(changes) + len(summaries), News.dtype)
    return found[: _tell(updates.rows, summaries, changes, told, with_first, found)]  # type: ignore[arg-type, return-value]


@pinned
@kernel
def _tell(
    rows: Ints,
    summaries: Table[Summary],
    changes: Table[Change],
    told: Table[Told],
    with_first: bool,
    found: Table[News],
) -> int:
    count = position = 0
    for event in range(len(rows)):
        last, summary = told[rows[event]], summaries[event]
        while position < len(changes) and changes[position].event == event:
            change = changes[position]
            if not last.state and (change.before >= UNKNOWN or with_first):
                last.state, last.since = max(change.before, UNKNOWN) + STATE_BASE, math.nan
            count += _consider(last, event, change.state, change.time, found[count])
            position += 1
        if summary.step:  # a late reading may have taken back a change that was told
            time = summary.time if last.state else summary.since
            count += _consider(last, event, summary.state, time, found[count])
    return count


@fused_kernel
def _consider(last: Told, event: int, state: int, time: float, news: News) -> bool:
    before = last.state - STATE_BASE
    if state == before or (last.state and time < last.since):
        return False
    news.event, news.old, news.new = event, before, state
    told_as = last.since + last.shift
    news.time = told_as + 1 if last.state and time <= told_as else time
    news.lasted = news.time - told_as
    last.state, last.since, last.shift = state + STATE_BASE, time, int(news.time - time)
    return bool(before >= UNKNOWN)
