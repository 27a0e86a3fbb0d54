"""Crossing a long run of equal steps in a few leaps, without missing a change of state."""

import math
from typing import NamedTuple

import numpy as np

from streamfilter.engine.records import Record, Table
from streamfilter.hmm.forward import log_of, predict, update
from streamfilter.hmm.jit import Floats, Ints, kernel
from streamfilter.hmm.links import DENSE

BITS = 64  # in a count of steps
NEGLIGIBLE = 1e-17  # a state this improbable cannot sway the others


class Built(Record):
    rule: int
    levels: int


class Powers(NamedTuple):
    """Level n is 2**n steps with the same rule and evidence. It is kept until others need it."""

    ends: Floats  # from each state, the packed belief at the end
    fits: Floats  # from each state, the log-likelihood of the evidence
    evidence: Floats
    built: Table[Built]  # one
    spare: Floats
    dense: Ints


def empty_powers(states: int) -> Powers:
    ends, fits = np.empty((BITS, states, states)), np.empty((BITS, states))
    return Powers(ends, fits, np.zeros(states), Built.table(1), np.empty(states), DENSE)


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
def leap(
    powers: Powers, transitions: Floats, rule: int, evidence: Floats, belief: Floats, steps: int
) -> None:
    built = powers.built[0]
    for state in range(len(evidence)):
        if powers.evidence[state] != evidence[state] or built.rule != rule:
            powers.evidence[state], built.rule, built.levels = evidence[state], rule, 0
    level = 0
    while steps >> level:
        if level == built.levels:
            _build(powers, transitions[rule], level)
        if steps >> level & 1:
            update(belief, powers.fits[level], powers.spare)
            predict(powers.spare, powers.ends[level], powers.dense, belief)
        level += 1


@kernel
def _build(powers: Powers, transitions: Floats, level: int) -> None:
    ends, fits, best = powers.ends[level], powers.fits[level], -math.inf
    for origin in range(len(fits)):
        if level == 0:
            fits[origin] = update(transitions[origin], powers.evidence, ends[origin])
        else:
            half_ends, half_fits = powers.ends[level - 1], powers.fits[level - 1]
            fits[origin] = half_fits[origin] + update(half_ends[origin], half_fits, powers.spare)
            predict(powers.spare, half_ends, powers.dense, ends[origin])
        best = max(best, fits[origin])
    if best > -math.inf:
        for origin in range(len(fits)):
            fits[origin] -= best
    powers.built[0].levels = level + 1
