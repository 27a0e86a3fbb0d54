"""Which state an entity is said to be in."""

import math
from typing import NamedTuple

from streamfilter.hmm.jit import Floats, kernel

# A track's first fields: the state, and the one that would replace it once it has lasted.
CURRENT, RIVAL, RIVAL_SINCE, SWITCH_FIELDS = range(4)
NONE = -1
TIE = 1e-12


class Switching(NamedTuple):
    at: float
    after: Floats
    # Silence can draw a timed belief ever closer to a tie, which rounding must not then decide.
    tie_keeps_current: bool


@kernel
def decide(rule: Switching, track: Floats, belief: Floats, time: float, closed: bool) -> None:
    """In a step that has not `closed`, only a state that needs no wait can take over."""
    current, leader = int(track[CURRENT]), 0
    for state in range(1, len(belief)):
        if max(belief[state], 0.0) > max(belief[leader], 0.0) + TIE:
            leader = state
    if current != NONE and rule.tie_keeps_current and belief[current] > belief[leader] - TIE:
        leader = current
    qualifies = leader != current and belief[leader] >= rule.at - TIE
    if closed and not qualifies:
        track[RIVAL] = NONE
    elif closed and track[RIVAL] != leader:
        track[RIVAL], track[RIVAL_SINCE] = leader, time
    waited = time - track[RIVAL_SINCE] if closed else 0.0
    if current == NONE or (qualifies and waited >= rule.after[leader]):
        track[CURRENT], track[RIVAL] = leader, NONE


@kernel
def margin(rule: Switching, track: Floats, belief: Floats) -> float:
    """How far log-odds can move before another state, or none, is the one that qualifies."""
    first = second = rest = 0.0
    for packed in belief:
        share = max(packed, 0.0)
        rest += min(share, first)
        first, second = max(first, share), max(second, min(first, share))
    lead = math.log(first / max(second, 1e-200))
    if not rule.at:
        return lead
    threshold = rule.at - TIE
    excess = math.log(first / max(rest, 1e-200)) - math.log(threshold / (1 - threshold))
    if excess < 0:
        return -excess
    return lead if track[RIVAL] == NONE else min(lead, excess)
