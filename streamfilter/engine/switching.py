"""Which state an entity is said to be in."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamfilter.engine.records import Int16, Record
from streamfilter.hmm.jit import Floats, fused_kernel, kernel

NONE = -1
TIE = 1e-12


class Track(Record):
    """States are the published ones."""

    current: Int16
    rival: Int16  # that would replace it, once it has waited
    rival_since: float
    shown: Int16  # the current state, or UNKNOWN, as of the latest change
    since: float = math.nan  # that change
    was_set: bool  # so it has a belief, even before its first step
    steps: int  # that have closed
    surprise: float  # of the last of them
    first_remembered: int  # the earliest step that `lag` can look back to


class Switching(NamedTuple):
    at: float
    after: Floats
    resting: NDArray[np.bool_]  # for each state, whether silence alone would make it qualify
    # Silence can draw a timed belief ever closer to a tie, which rounding must not then decide.
    tie_keeps_current: bool


@fused_kernel
def decide(
    switching: Switching, track: Track, shares: Floats, time: float, closed: bool, blind: bool
) -> None:
    """In a step that has not `closed`, only a state that needs no wait can take over."""
    current, leader = track.current, 0
    for state in range(1, len(shares)):
        if shares[state] > shares[leader] + TIE:
            leader = state
    if current != NONE and switching.tie_keeps_current and shares[current] > shares[leader] - TIE:
        leader = current
    qualifies = leader != current and shares[leader] >= switching.at - TIE
    if closed and not qualifies:
        track.rival = NONE
    elif closed and (track.rival != leader or not can_wait(switching, leader, blind)):
        track.rival, track.rival_since = leader, time
    waited = time - track.rival_since if closed else 0.0
    if current == NONE or (qualifies and waited >= switching.after[leader]):
        track.current, track.rival = leader, NONE


@kernel
def reconsider(switching: Switching, track: Track, shares: Floats) -> None:
    """A washer whose plug was off for a week is not washing, and has not just finished."""
    for state in range(len(shares)):
        if state != track.current and shares[state] > 0.5 + TIE and switching.after[state]:
            track.current = track.rival = NONE


@fused_kernel
def can_wait(switching: Switching, state: int, blind: bool) -> bool:
    """A wait is there to hear whether the evidence lasts, so it is not served unheard."""
    return not blind or bool(switching.resting[state])


@kernel
def margin(switching: Switching, track: Track, shares: Floats) -> float:
    """How far log-odds can move before another state, or none, is the one that qualifies."""
    first = second = rest = 0.0
    for share in shares:
        rest += min(share, first)
        first, second = max(first, share), max(second, min(first, share))
    lead = math.log(first / max(second, 1e-200))
    if not switching.at:
        return lead
    threshold = switching.at - TIE
    excess = math.log(first / max(rest, 1e-200)) - math.log(threshold / (1 - threshold))
    if excess < 0:
        return -excess
    return lead if track.rival == NONE else min(lead, excess)
