"""How often a device reports, and what its silences mean. Times are those of its readings."""

import logging
from typing import NamedTuple

import numpy as np

from streamfilter.clock import now
from streamfilter.data.source import Rows
from streamfilter.durations import HOUR, MINUTE
from streamfilter.engine.events import ABSENT, Kind
from streamfilter.hmm.jit import Flags, Floats, Ints
from streamfilter.hmm.measurement import Channel
from streamfilter.offline.steps import LONGEST_SILENCE, Steps

log = logging.getLogger(__name__)

JITTER = 0.3  # of a period
LOW = 0.02  # of a plug's peak; standby is under this, wherever the bins are
DROPOUT = 4  # periods
WAKING, LONGEST_FILL = 10 * MINUTE, 12 * HOUR
SLOWEST_POLL = 5 * MINUTE


def period_of(times: Floats | Ints, is_inside: Flags) -> float:
    """Of a device that reports by the clock, in stays and out of them. Of any other, 0."""
    silences, is_inside = np.diff(times), is_inside[:-1]
    inside, outside = silences[is_inside], silences[~is_inside]
    stays = np.count_nonzero(np.diff(is_inside, prepend=False) & is_inside)
    if not len(outside) or len(inside) <= 2 * stays:
        return 0.0
    usual = float(np.median(inside))
    others = np.array([np.quantile(inside, 0.1), np.median(outside)])
    regular, recorded = (silences[silences < n * usual].sum() for n in (DROPOUT, LONGEST_SILENCE))
    is_steady = (abs(others - usual) < JITTER * usual).all()
    return usual if is_steady and regular > 0.8 * recorded else 0.0


def spoken_steps(steps: Steps, has_value: Flags | slice = slice(None)) -> Ints:
    return np.unique(steps.row_steps[has_value])


def resolution_of(steps: Steps, is_inside: Flags, step: float) -> float:
    """For how many steps a change in a stay may go unreported."""
    spoken = spoken_steps(steps)
    silences = np.diff(spoken)[is_inside[spoken[:-1]]]
    if not (step and len(silences)):
        return 1.0
    shortest = min(float(np.quantile(silences, 0.1)), SLOWEST_POLL / step)
    return period_of(spoken, is_inside[spoken]) or max(shortest, 1.0)


class _Reports(NamedTuple):
    """By entity, and then in order of time."""

    times: Floats
    silences: Floats  # after each
    is_on: Flags
    is_last: Flags  # of its entity


def with_silences_explained(rows: Rows, plug: Channel) -> Rows:
    """Of plugs. One that reports by the clock has dropouts, and one that does not has rests."""
    read, hold = np.flatnonzero(np.isfinite(rows.values[:, plug.column])), plug.sensor.hold
    if rows.stamps is None or not len(read):
        return rows
    read = read[np.lexsort((rows.stamps[read], rows.entities[read]))]
    times, power = rows.stamps[read], rows.values[read, plug.column]
    is_last = np.diff(rows.entities[read], append=-1) != 0
    silences = np.where(is_last, now() - times, np.diff(times, append=0))
    reports = _Reports(times, silences, power > LOW * power.max(), is_last)
    is_rest = ~reports.is_on & (silences > hold)
    if hold and _mostly_wakes_from(reports, is_rest):
        log.info("the plug is silent at rest, so its last reading is taken to stand; see `hold`")
        sources, stamps = _repeats(reports, is_rest, hold // 2)
        return _with_more(rows, plug, read[sources], stamps, power[sources])
    # What it said last, perhaps in a brief pause, does not stand through a dropout.
    period = period_of(times, reports.is_on) or np.inf
    lost = np.flatnonzero((silences > DROPOUT * period) & ~is_last)
    return _with_more(rows, plug, read[lost], times[lost] + 2 * period, np.nan)


def _mostly_wakes_from(reports: _Reports, is_rest: Flags) -> bool:
    """Whether most loads begin as such a silence ends, which a gap in a recording seldom does."""
    on = reports.times[reports.is_on]
    beginnings = on[abs(np.diff(on, prepend=-np.inf)) > HOUR]
    wakings = np.sort((reports.times + reports.silences)[is_rest & ~reports.is_last])
    first, last = np.searchsorted(wakings, [beginnings - WAKING, beginnings], "right")
    return bool(2 * np.count_nonzero(last > first) >= max(len(beginnings), 1))


def _repeats(reports: _Reports, is_rest: Flags, interval: float) -> tuple[Ints, Floats]:
    """Which report is repeated, and when: going on from it, and leading up to the next."""
    sources, stamps, times = list[int](), list[float](), reports.times
    for i in np.flatnonzero(is_rest).tolist():
        offsets = np.arange(interval, min(reports.silences[i] / 2, LONGEST_FILL), interval)
        stamps += [*(times[i] + offsets), *([] if reports.is_last[i] else times[i + 1] - offsets)]
        sources += [i] * (len(stamps) - len(sources))
    return np.array(sources, np.int64), np.array(stamps)


def _with_more(
    rows: Rows, plug: Channel, sources: Ints, stamps: Floats, power: Floats | float
) -> Rows:
    """Plain readings are added, each of the same entity as its source."""
    if not len(sources):
        return rows
    values = np.full((len(sources), rows.values.shape[1]), ABSENT)
    values[:, plug.column] = power
    labels, marks = np.full(len(sources), -1), np.full(len(sources), Kind.READING)
    more = Rows(rows.entities[sources], stamps, values, labels, marks)
    order = np.argsort(np.append(rows.stamps, stamps), kind="stable")  # type: ignore[arg-type]
    return Rows._make(
        None if old is None else np.concatenate([old, new])[order]
        for old, new in zip(rows, more, strict=True)
    )
