"""Fixed-lag hindsight, from a ring of each entity's latest steps."""

import math
from typing import NamedTuple

import numpy as np

from streamfilter.hmm.chain import Chain, log
from streamfilter.hmm.forward import copy, predict
from streamfilter.hmm.hindsight import best_origin, extend_paths, smooth_step, weigh_paths
from streamfilter.hmm.jit import Floats, inlined, kernel


class Recall(NamedTuple):
    """A ring has `lag + 1` slots, each a step's filtered belief and then its path scores."""

    lag: int
    log_initial: Floats
    log_transitions: Floats
    arrivals: Floats  # the transitions, transposed
    squares: Floats
    spare: Floats


def recall_of(chain: Chain, lag: int) -> Recall:
    states = len(chain.initial)
    squares, spare = np.empty((2, states, states)), np.empty((2, states))
    arrivals = chain.transitions.T.copy()
    return Recall(lag, log(chain.initial), log(chain.transitions), arrivals, squares, spare)


@inlined
def _slot(recall: Recall, ring: Floats, step: int) -> tuple[Floats, Floats]:
    states = len(recall.log_initial)
    start = step % (recall.lag + 1) * 2 * states
    return ring[start : start + states], ring[start + states : start + 2 * states]


@kernel
def remember(recall: Recall, ring: Floats, step: int, belief: Floats, evidence: Floats) -> None:
    filtered, scores = _slot(recall, ring, step)
    copy(belief, filtered)
    if step == 1:
        copy(recall.log_initial, scores)
    else:
        extend_paths(_slot(recall, ring, step - 1)[1], recall.log_transitions, scores)
    weigh_paths(scores, evidence, scores)


@kernel
def skip(recall: Recall, ring: Floats, step: int, evidence: Floats, steps: int) -> None:
    """Carry the path scores from `step` over many steps with the same evidence."""
    scores = _slot(recall, ring, step + steps)[1]
    copy(_slot(recall, ring, step)[1], scores)
    square, next_square, spare = recall.squares[0], recall.squares[1], recall.spare[0]
    states = len(scores)
    for i in range(states):
        for j in range(states):
            square[i, j] = recall.log_transitions[i, j] + evidence[j]
    while steps:
        if steps & 1:
            extend_paths(scores, square, spare)
            copy(spare, scores)
        best = -math.inf
        for i in range(states):
            extend_paths(square[i], square, next_square[i])
            for j in range(states):
                best = max(best, next_square[i, j])
        for i in range(states):
            for j in range(states):
                square[i, j] = next_square[i, j] - best
        steps >>= 1


@kernel
def look_back(
    recall: Recall, transitions: Floats, ring: Floats, first: int, last: int, out: Floats
) -> None:
    """Write the smoothed belief at step `first`, then the best path from there, padded with -1."""
    states = len(transitions)
    smoothed, path = out[:states], out[states:]
    prior, earlier = recall.spare[0], recall.spare[1]
    filtered, scores = _slot(recall, ring, last)
    for i in range(states):
        smoothed[i] = max(filtered[i], 0.0)
    for i in range(len(path)):
        path[i] = -1
    state = -1
    for step in range(last, first - 1, -1):
        filtered, scores = _slot(recall, ring, step)
        state = best_origin(scores, recall.log_transitions, state)
        path[step - first] = state
        if step < last:
            predict(filtered, transitions, prior)
            smooth_step(filtered, recall.arrivals, prior, smoothed, earlier, recall.squares[0, :0])
            copy(earlier, smoothed)
