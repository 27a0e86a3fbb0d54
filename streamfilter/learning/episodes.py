"""Finding the stays in one state, and the kinds that they come in."""

import numpy as np

from streamfilter.hmm.jit import Flags, Floats, Ints
from streamfilter.offline.steps import Steps

OTHER_KIND = 1.2  # a stay that is longer than the next shorter by this factor
MOST_KINDS = 6
STEADY = 0.7  # of its usual interval, which nearly all of a periodic device's are above
TIMED = 0.03  # by what share of itself a pause may vary
FAR_OFF, LEAST_OFF = 5, 0.04  # times the usual distance from the median; and a share of the median


def stretches(is_inside: Flags, bounds: Ints) -> Ints:
    """Where each run of trues starts and stops, unless it touches an end of its sequence."""
    found = np.flatnonzero(np.diff(is_inside, prepend=False, append=False)).reshape(-1, 2)
    is_whole = np.searchsorted(bounds, found[:, 0]) == np.searchsorted(bounds, found[:, 1], "right")
    return np.compress(is_whole, found, axis=0)


def with_pauses(is_inside: Flags, bounds: Ints, interval: float) -> Flags:
    """A short break that recurs at one point, more exactly than people reload, is a pause."""
    stays, breaks = stretches(is_inside, bounds), stretches(~is_inside, bounds)
    length_at = {edge: stop - start for start, stop in stays for edge in (start, stop)}
    sides = np.array([length_at.get(edge, np.nan) for edge in breaks.flat]).reshape(-1, 2)
    bridged, lengths = is_inside.copy(), np.diff(breaks)[:, 0]
    longest = np.diff(stays).max(initial=0)
    for (start, stop), length, (before, after) in zip(breaks, lengths, sides, strict=True):
        peers = lengths[are_alike(sides[:, 0], before, interval)]
        alike = np.count_nonzero(abs(peers - length) <= TIMED * length + 2 * interval)
        # As of a machine that works to a schedule.
        is_repeat = length < before and are_alike(before, after, interval)
        bridged[start:stop] = (
            length < longest and not is_repeat and alike >= max(2, 0.4 * len(peers))
        )
    return bridged


def are_alike(lengths: Floats, other: float, interval: float) -> Flags:
    return np.maximum(lengths, other) <= OTHER_KIND * np.minimum(lengths, other) + interval


def report_interval(steps: Steps, is_inside: Flags) -> float:
    """How often there is news in stays, in steps. A device that reports on change is up to date."""
    spoken = np.unique(np.arange(len(is_inside))[steps.of_row])
    silences = np.diff(spoken)[is_inside[spoken[:-1]]]
    short, usual = np.quantile(silences, [0.1, 0.5]) if len(silences) else (1, 1)
    return float(usual if short > STEADY * usual else short)


def kinds_by_length(lengths: Floats) -> list[Ints]:
    """The positions of the stays of each kind, shortest first."""
    order = np.argsort(lengths)
    jumps = lengths[order][1:] / lengths[order][:-1]
    cuts = [cut for cut in np.argsort(-jumps)[: MOST_KINDS - 1] if jumps[cut] > OTHER_KIND]
    return np.split(order, np.sort(np.array(cuts, np.int64)) + 1)


def is_typical(lengths: Floats, resolution: float) -> Flags:
    """One mishap among stays that are alike must not shift them all, as it would their mean."""
    middle = np.median(lengths)
    off = abs(lengths - middle)
    is_near: Flags = off <= max(FAR_OFF * np.median(off), LEAST_OFF * middle, 3 * resolution)
    return is_near if np.count_nonzero(~is_near) == 1 and len(lengths) > 3 else off >= 0
