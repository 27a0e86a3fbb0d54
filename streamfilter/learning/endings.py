"""A load may end with a long pause and then a brief drain. Lengths are in steps."""

import logging

import numpy as np

from streamfilter.durations import SECOND, format_duration
from streamfilter.hmm.inference import Sequences
from streamfilter.hmm.jit import Flags
from streamfilter.hmm.model import Hmm
from streamfilter.learning.episodes import are_alike, stretches, with_pauses
from streamfilter.learning.loads import LONG_PAUSE, is_active

log = logging.getLogger(__name__)

DRAIN = 30 * SECOND
RISK = 0.05  # that all loads of a kind have missed it


def with_late_endings(model: Hmm, data: Sequences, is_load: Flags, resolution: float) -> Flags:
    """START takes a drain for a stray if it comes too late, but a drain keeps its time."""
    is_any = is_load | is_active(model, data)
    is_pause = with_pauses(is_any, data.bounds, resolution, model.step) & ~is_any
    longer = is_load.copy()
    stops = dict(stretches(is_any, data.bounds).tolist())
    for began, ended in stretches(is_pause, data.bounds):
        if is_load[began - 1] and (ended - began) * model.step > LONG_PAUSE:
            longer[began : stops.get(ended, began)] = True
    return longer


def with_unseen_endings(
    model: Hmm, data: Sequences, is_load: Flags, resolution: float, pause: int
) -> Flags:
    """Slow reports often miss the drain.

    Each load gets the longest ending of its kind or, if all may have missed it, the `pause`.
    """
    missed = 1 - DRAIN / (resolution * model.step)
    if missed <= 0:
        return is_load
    starts, stops = stretches(is_load, data.bounds).T
    bodies = stops - starts
    for began, ended in stretches(is_load & ~is_active(model, data), data.bounds):
        if (ended - began) * model.step > LONG_PAUSE:
            is_own = (stops > ended) & (stops < ended + 1.5 * resolution)
            bodies[is_own] = began - starts[is_own]
    endings, longer, waits = stops - starts - bodies, is_load.copy(), 0
    limits = np.union1d(data.bounds, np.flatnonzero(is_load[1:] & ~is_load[:-1]))
    for start, body in zip(starts, bodies, strict=True):
        alike = endings[are_alike(bodies, body, resolution)]
        must_wait = not alike.any() and missed ** len(alike) > RISK
        limit, waits = limits[np.searchsorted(limits, start, "right")] - 1, waits + must_wait
        longer[start : min(start + body + (pause if must_wait else alike.max()), limit)] = True
    if waits:
        log.warning(
            "reports that are %s apart could miss a last brief drain, so %d of the loads are "
            "taken to go on for %s more; record more loads, or have the plug report every 10s",
            format_duration(resolution * model.step),
            waits,
            format_duration(pause * model.step),
        )
    return longer
