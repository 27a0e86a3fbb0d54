"""Crossing a long run of equal steps in a few leaps, without missing a change of state."""

import math
from typing import NamedTuple

import numpy as np

from streamfilter.hmm.forward import log_of, predict, update
from streamfilter.hmm.jit import Floats, Ints, kernel

RUNGS = 64  # one for each bit of a count of steps
NEGLIGIBLE = 1e-17  # a state this improbable cannot sway the others


class Ladder(NamedTuple):
    """Rung r is 2**r steps with the same evidence. It is kept until other evidence needs it."""

    ends: Floats  # from each state, the packed belief at the end
    fits: Floats  # from each state, the log-likelihood of the evidence
    evidence: Floats
    built: Ints  # one number
    spare: Floats


def empty_ladder(states: int) -> Ladder:
    ends, fits = np.empty((RUNGS, states, states)), np.empty((RUNGS, states))
    return Ladder(ends, fits, np.zeros(states), np.zeros(1, np.int64), np.empty(states))


@kernel
def pace(before: Floats, after: Floats) -> tuple[float, float]:
    """The most that one step moved any log-odds: in favour of or among likely states, and at all.

    Under the same evidence no later step moves them more (Birkhoff's contraction).
    """
    fastest, slowest, slowest_likely = -math.inf, math.inf, math.inf
    for state in range(len(before)):
        if before[state] != 0 or after[state] != 0:
            growth = log_of(after[state]) - log_of(before[state])
            fastest, slowest = max(fastest, growth), min(slowest, growth)
            if before[state] > NEGLIGIBLE:
                slowest_likely = min(slowest_likely, growth)
    return fastest - slowest_likely, fastest - slowest


@kernel
def leap(ladder: Ladder, transitions: Floats, evidence: Floats, belief: Floats, steps: int) -> None:
    for state in range(len(evidence)):
        if ladder.evidence[state] != evidence[state]:
            ladder.evidence[state], ladder.built[0] = evidence[state], 0
    rung = 0
    while steps >> rung:
        if rung == ladder.built[0]:
            _build(ladder, transitions, rung)
        if steps >> rung & 1:
            update(belief, ladder.fits[rung], ladder.spare)
            predict(ladder.spare, ladder.ends[rung], belief)
        rung += 1


@kernel
def _build(ladder: Ladder, transitions: Floats, rung: int) -> None:
    ends, fits, best = ladder.ends[rung], ladder.fits[rung], -math.inf
    for origin in range(len(fits)):
        if rung == 0:
            fits[origin] = update(transitions[origin], ladder.evidence, ends[origin])
        else:
            half_ends, half_fits = ladder.ends[rung - 1], ladder.fits[rung - 1]
            fits[origin] = half_fits[origin] + update(half_ends[origin], half_fits, ladder.spare)
            predict(ladder.spare, half_ends, ends[origin])
        best = max(best, fits[origin])
    if best > -math.inf:
        for origin in range(len(fits)):
            fits[origin] -= best
    ladder.built[0] = rung + 1
