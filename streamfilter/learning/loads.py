"""Where an appliance's loads begin and end."""

import logging

import numpy as np

from streamfilter.clock import now
from streamfilter.data.source import Rows
from streamfilter.durations import HOUR, MINUTE, SECOND
from streamfilter.hmm.inference import Sequences, smoothed
from streamfilter.hmm.jit import Flags
from streamfilter.hmm.model import Hmm
from streamfilter.hmm.sensors.categorical import Categorical
from streamfilter.learning.episodes import report_interval, stretches, with_pauses
from streamfilter.offline.steps import Steps

log = logging.getLogger(__name__)

FAINT_START, BRIEF = 10 * MINUTE, 3 * MINUTE
TUMBLE, LONG_PAUSE = 30 * SECOND, 10 * MINUTE
LEAST_TUMBLES = 3
LOW = 0.02  # of the peak; standby is under this, wherever the bins are


def plug_of(model: Hmm) -> Categorical:
    (sensor,) = model.sensors
    assert isinstance(sensor, Categorical)
    return sensor


def is_active(model: Hmm, data: Sequences) -> Flags:
    """For each step, whether it shows more than standby."""
    return np.asarray(data.values[:, 0] >= plug_of(model).edges[0])


def with_rests_filled(model: Hmm, rows: Rows) -> Rows:
    """If most loads come out of a silence, the plug speaks only on change, and that is no gap."""
    hold = plug_of(model).hold
    if rows.stamps is None or not 0 < hold < np.inf:
        return rows
    order = np.lexsort((rows.stamps, rows.entities))
    stamps, power = rows.stamps[order], rows.values[order, 0]
    is_last = np.diff(rows.entities[order], append=-1) != 0
    silences = np.where(is_last, np.minimum(now() - stamps, 2 * HOUR), np.diff(stamps, append=0))
    is_read = np.isfinite(power)
    is_on = is_read & (power > LOW * power.max(where=is_read, initial=0))
    is_rest = is_read & ~is_on & (silences > hold)
    beginnings = stamps[is_on][abs(np.diff(stamps[is_on], prepend=-np.inf)) > HOUR]
    wakings = np.sort((stamps + silences)[is_rest & ~is_last])
    first, last = np.searchsorted(wakings, [beginnings - FAINT_START, beginnings], "right")
    if 2 * np.count_nonzero(last > first) < max(len(beginnings), 1):
        return rows
    log.info("the plug is silent at rest, so its last reading is taken to stand; see `hold`")
    counts = np.where(is_rest, np.ceil(silences / (hold / 2)), 1).astype(np.int64)
    nth = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)
    filled = Rows._make(None if part is None else part[order.repeat(counts)] for part in rows)
    return filled._replace(stamps=stamps.repeat(counts) + nth * (hold // 2))


def in_loads(model: Hmm, steps: Steps, working: int) -> Flags:
    """For each step, whether it is between a load's first reading above standby and its last."""
    data = steps.sequences
    is_working = model.by_group(smoothed(model, data).beliefs)[:, working] > 0.5
    interval, is_on = report_interval(steps, is_working), is_active(model, data)
    is_working, active = with_pauses(is_working, data.bounds, interval), np.flatnonzero(is_on)
    for start, stop in stretches(is_working, data.bounds):
        first, last = np.searchsorted(active, [start, stop]) - [0, 1]
        is_working[start:stop] = False
        if first <= last:
            # Its first stirrings may be too faint to be told from idling, except in hindsight.
            earliest = active[first] - FAINT_START / model.step
            while first and active[first - 1] >= max(earliest, active[first] - BRIEF / model.step):
                first -= 1
            load = is_on[active[first] : active[last] + 1]
            length = _without_tumbles(load, model.step, interval)
            is_working[active[first] : active[first] + length] = True
    return is_working


def _without_tumbles(is_on: Flags, step: float, interval: float) -> int:
    """The length of a load. A drum that only turns now and then, against creases, has finished."""
    starts, stops = stretches(is_on, np.zeros(0, np.int64)).T
    turns, rests = (stops - starts)[1:], starts[1:] - stops[:-1]
    brief, long = TUMBLE / step + interval, LONG_PAUSE / step + 2 * interval
    is_tumble = (turns <= brief) & (rests > np.maximum(2 * turns, brief)) & (rests < long)
    count = int(np.append(is_tumble[::-1], False).argmin())
    return int(stops[-1 - count * (count >= LEAST_TUMBLES)])
