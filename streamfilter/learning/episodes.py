"""Finding the stays in one state, and the kinds that they come in."""

import numpy as np

from streamfilter.durations import MINUTE
from streamfilter.hmm.jit import Flags, Floats, Ints

OTHER_KIND = 1.2  # a stay that is longer than the next shorter by this factor
MOST_KINDS = 6
LONGEST_PAUSE = 90 * MINUTE
TIMED = 0.01  # by what share of itself a pause may vary
FAR_OFF, LEAST_OFF = 5, 0.04  # times the usual distance from the median; and a share of the median


def stretches(is_inside: Flags, bounds: Ints) -> Ints:
    """Where each run of trues starts and stops, unless it touches an end of its sequence."""
    found = np.flatnonzero(np.diff(is_inside, prepend=False, append=False)).reshape(-1, 2)
    is_whole = np.searchsorted(bounds, found[:, 0]) == np.searchsorted(bounds, found[:, 1], "right")
    return np.compress(is_whole, found, axis=0)


def with_pauses(is_inside: Flags, bounds: Ints, resolution: float, step: float) -> Flags:
    """A short break that recurs at one point, more exactly than people reload, is a pause."""
    stays, breaks = stretches(is_inside, bounds), stretches(~is_inside, bounds)
    length_at = {edge: stop - start for start, stop in stays for edge in (start, stop)}
    sides = np.array([length_at.get(edge, np.nan) for edge in breaks.flat]).reshape(-1, 2)
    bridged, lengths = is_inside.copy(), np.diff(breaks)[:, 0]
    longest = min(np.diff(stays).max(initial=0), LONGEST_PAUSE / step)
    for (start, stop), length, (before, after) in zip(breaks, lengths, sides, strict=True):
        peers = lengths[are_alike(sides[:, 0], before, resolution)]
        alike = np.count_nonzero(abs(peers - length) <= TIMED * length + 2 * resolution)
        # As of a machine that works to a schedule.
        is_repeat = length < before and are_alike(before, after, resolution)
        bridged[start:stop] = (
            length < longest and not is_repeat and alike >= max(2, 0.4 * len(peers))
        )
    return bridged


def are_alike(lengths: Floats, other: float, resolution: float) -> Flags:
    return np.maximum(lengths, other) <= OTHER_KIND * np.minimum(lengths, other) + resolution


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
    has_mishap = np.count_nonzero(~is_near) == 1 and len(lengths) > 3
    return is_near if has_mishap else np.ones_like(is_near)
