"""A load may end with a long pause and then a brief drain, which slow reports often miss."""

import logging

import numpy as np

from streamfilter.durations import SECOND, format_duration
from streamfilter.hmm.jit import Flags
from streamfilter.hmm.model import Hmm
from streamfilter.learning.appliance import pausing_states
from streamfilter.learning.episodes import are_alike, report_interval, stretches
from streamfilter.learning.loads import LONG_PAUSE, is_active
from streamfilter.offline.steps import Steps

log = logging.getLogger(__name__)

DRAIN = 30 * SECOND
WAITED = 4.5  # of a pausing state's mean stays
RISK = 0.05  # that all loads of a kind have missed it


def longest_pause(model: Hmm, working: int) -> int:
    """That it is made to wait out, in steps."""
    stays = model.chain.mean_stay()[pausing_states(model, working)]
    return round(WAITED * float(stays.max(initial=0)))


def with_unseen_endings(model: Hmm, steps: Steps, is_working: Flags, pause: int) -> Flags:
    """Each load gets the longest ending of its kind or, if all may have missed it, the `pause`."""
    data, interval = steps.sequences, report_interval(steps, is_working)
    missed = 1 - DRAIN / (interval * model.step)
    if missed <= 0 or pause * model.step <= LONG_PAUSE:
        return is_working
    starts, stops = stretches(is_working, data.bounds).T
    bodies = stops - starts
    for began, ended in stretches(is_working & ~is_active(model, data), data.bounds):
        if (ended - began) * model.step > LONG_PAUSE:
            is_own = (stops > ended) & (stops < ended + 1.5 * interval)
            bodies[is_own] = began - starts[is_own]
    endings, longer, waits = stops - starts - bodies, is_working.copy(), 0
    limits = np.union1d(data.bounds, np.flatnonzero(is_working[1:] & ~is_working[:-1]))
    for start, body in zip(starts, bodies, strict=True):
        alike = endings[are_alike(bodies, body, interval)]
        must_wait = not alike.any() and missed ** len(alike) > RISK
        limit, waits = limits[np.searchsorted(limits, start, "right")] - 1, waits + must_wait
        longer[start : min(start + body + (pause if must_wait else alike.max()), limit)] = True
    if waits:
        log.warning(
            "reports that are %s apart could miss a last brief drain, so %d of the loads are "
            "taken to go on for %s more; record more loads, or have the plug report every 10s",
            format_duration(interval * model.step),
            waits,
            format_duration(pause * model.step),
        )
    return longer
