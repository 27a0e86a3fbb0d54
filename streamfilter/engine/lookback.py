"""Fixed-lag hindsight, from a ring of each entity's latest steps."""

import math
from typing import NamedTuple

import numpy as np

from streamfilter.engine.records import Int16, Record, Table
from streamfilter.hmm.chain import log
from streamfilter.hmm.forward import copy, predict
from streamfilter.hmm.hindsight import best_origin, extend_paths, smooth_step, weigh_paths
from streamfilter.hmm.jit import Floats, Ints, kernel
from streamfilter.hmm.model import Hmm


class Slot(Record):
    rule: Int16  # that moved into the step
    unsaved: bool


class Ring(NamedTuple):
    """Step n is in slot n modulo `lag + 1`."""

    slots: Table[Slot]
    filtered: Floats  # packed beliefs
    scores: Floats  # of the best path to each state


class Lookback(NamedTuple):
    """Matrices are by rule."""

    lag: int
    log_initial: Floats
    log_transitions: Floats
    arrivals: Floats  # the transitions, transposed
    links: Ints
    squares: Floats
    spare: Floats


def lookback_of(model: Hmm, lag: int) -> Lookback:
    states = model.size
    transitions = model.transitions if lag else np.empty((0, 0, 0))
    arrivals = transitions.transpose(0, 2, 1).copy()
    squares, spare = np.empty((2, states * bool(lag), states)), np.empty((3, states))
    initial = log(model.hidden.initial)
    return Lookback(lag, initial, log(transitions), arrivals, model.links, squares, spare)


@kernel
def remember(
    lookback: Lookback, ring: Ring, step: int, rule: int, belief: Floats, evidence: Floats
) -> None:
    slot = step % len(ring.slots)
    ring.slots[slot].rule, ring.slots[slot].unsaved = rule, True
    copy(belief, ring.filtered[slot])
    if step == 1:
        copy(lookback.log_initial, ring.scores[slot])
    else:
        moves = lookback.log_transitions[rule]
        extend_paths(ring.scores[slot - 1], moves, lookback.links, ring.scores[slot])
    weigh_paths(ring.scores[slot], evidence, ring.scores[slot])


@kernel
def skip(
    lookback: Lookback, ring: Ring, step: int, rule: int, evidence: Floats, steps: int
) -> None:
    """Carry the path scores from `step` over many steps with the same evidence."""
    scores = ring.scores[(step + steps) % len(ring.slots)]
    copy(ring.scores[step % len(ring.slots)], scores)
    square, next_square, spare = lookback.squares[0], lookback.squares[1], lookback.spare[0]
    states, dense = len(scores), lookback.links[:0]
    for i in range(states):
        for j in range(states):
            square[i, j] = lookback.log_transitions[rule, i, j] + evidence[j]
    while steps:
        if steps & 1:
            extend_paths(scores, square, dense, spare)
            copy(spare, scores)
        best = -math.inf
        for i in range(states):
            extend_paths(square[i], square, dense, next_square[i])
            for j in range(states):
                best = max(best, next_square[i, j])
        for i in range(states):
            for j in range(states):
                square[i, j] = next_square[i, j] - best
        steps >>= 1


@kernel
def look_back(
    lookback: Lookback,
    transitions: Floats,
    group_of: Ints,
    ring: Ring,
    first: int,
    last: int,
    path: Floats,
) -> None:
    """Write the best path from step `first`, padded with -1.

    The smoothed belief at that step is left in the last row of `spare`.
    """
    prior, earlier, smoothed = lookback.spare[0], lookback.spare[1], lookback.spare[2]
    for i in range(len(smoothed)):
        smoothed[i] = max(ring.filtered[last % len(ring.slots), i], 0.0)
    for i in range(len(path)):
        path[i] = -1
    state, rule = -1, 0  # of the step after
    for step in range(last, first - 1, -1):
        slot = step % len(ring.slots)
        state = best_origin(ring.scores[slot], lookback.log_transitions[rule], state)
        path[step - first] = group_of[state]
        if step < last:
            filtered, no_moves = ring.filtered[slot], lookback.squares[0, :0]
            predict(filtered, transitions[rule], lookback.links, prior)
            arrivals = lookback.arrivals[rule]
            smooth_step(filtered, arrivals, lookback.links, prior, smoothed, earlier, no_moves)
            copy(earlier, smoothed)
        rule = ring.slots[slot].rule
