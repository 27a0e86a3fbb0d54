"""Where an appliance's loads begin and end. Lengths are in steps."""

import numpy as np

from streamfilter.durations import MINUTE, SECOND
from streamfilter.hmm.inference import Sequences, smoothed
from streamfilter.hmm.jit import Flags, Floats, Ints
from streamfilter.hmm.model import Hmm
from streamfilter.hmm.sensors.categorical import Categorical
from streamfilter.learning.episodes import stretches, with_pauses
from streamfilter.learning.reporting import resolution_of
from streamfilter.offline.steps import Steps

FAINT_START, BRIEF = 10 * MINUTE, 3 * MINUTE
TUMBLE, LONG_PAUSE = 30 * SECOND, 10 * MINUTE
LEAST_TUMBLES = 3
RELOADING = 90 * SECOND  # at least
OUTLINE = 15  # minutes, by which a load's beginning or ending is known
LIKENESS = 0.2  # by what share two outlines of the same thing may differ


def plug_of(model: Hmm) -> Categorical:
    (sensor,) = model.sensors
    assert isinstance(sensor, Categorical)
    return sensor


def is_active(model: Hmm, data: Sequences) -> Flags:
    """For each step, whether it shows more than standby."""
    return np.asarray(data.values[:, 0] >= plug_of(model).edges[0])


def pauses_in(model: Hmm, data: Sequences, is_load: Flags) -> Ints:
    """Where loads show only standby. A dropout shows nothing."""
    return stretches(is_load & (data.values[:, 0] < plug_of(model).edges[0]), data.bounds)


def in_loads(model: Hmm, steps: Steps, working: int) -> tuple[Flags, float]:
    """Which steps are from a load's first reading above standby to its last; and how exactly."""
    data = steps.sequences
    is_working = model.by_group(smoothed(model, data).beliefs)[:, working] > 0.5
    resolution, is_on = resolution_of(steps, is_working, model.step), is_active(model, data)
    active = np.flatnonzero(is_on)
    for start, stop in stretches(is_working, data.bounds):
        first, last = np.searchsorted(active, [start, stop]) - [0, 1]
        is_working[start:stop] = False
        if first <= last:
            # Its first stirrings may be too faint to be told from idling, except in hindsight.
            earliest = active[first] - FAINT_START / model.step
            while first and active[first - 1] >= max(earliest, active[first] - BRIEF / model.step):
                first -= 1
            load = is_on[active[first] : active[last] + 1]
            length = _without_tumbles(load, model.step, resolution)
            is_working[active[first] : active[first] + length] = True
    for start, stop in _reloadings(model, data, is_working):
        is_working[start:stop] = False
    return with_pauses(is_working, data.bounds, resolution, model.step), resolution


def _without_tumbles(is_on: Flags, step: float, resolution: float) -> int:
    """The length of a load. A drum that only turns now and then, against creases, has finished."""
    starts, stops = stretches(is_on, np.zeros(0, np.int64)).T
    turns, rests = (stops - starts)[1:], starts[1:] - stops[:-1]
    brief, long = TUMBLE / step + resolution, LONG_PAUSE / step + 2 * resolution
    is_tumble = (turns <= brief) & (rests > np.maximum(2 * turns, brief)) & (rests < long)
    count = int(np.append(is_tumble[::-1], False).argmin())
    return int(stops[-1 - count * (count >= LEAST_TUMBLES)])


def _reloadings(model: Hmm, data: Sequences, is_working: Flags) -> list[Ints]:
    """The pauses that come after something like a load's ending, and before a beginning."""
    minute = max(round(MINUTE / model.step), 1)
    width, power = OUTLINE * minute, np.nan_to_num(data.values[:, 0]).clip(0)

    def outline(first: int) -> Floats:
        return np.asarray(np.sqrt(power[first : first + width].reshape(-1, minute).mean(axis=1)))

    def is_like(first: int, known: Floats) -> bool:
        own = outline(first)
        return bool((abs(known - own).sum(axis=1) < LIKENESS * own.sum()).any())

    loads = stretches(is_working, data.bounds)
    loads = loads[np.diff(loads)[:, 0] >= width]
    beginnings, endings = (np.array(list(map(outline, at))) for at in (loads - [0, width]).T)
    pauses = pauses_in(model, data, is_working)
    pauses, found = pauses[np.diff(pauses)[:, 0] * model.step >= RELOADING], []
    for start, stop in loads:
        first = start
        for pause in pauses[(pauses[:, 0] > start) & (pauses[:, 1] <= stop - width)]:
            began, ended = pause
            is_late = began - width >= first
            if is_late and is_like(began - width, endings) and is_like(ended, beginnings):
                found.append(pause)
                first = ended
    return found
