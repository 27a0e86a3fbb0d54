"""Which states can follow which, so that a long chain of stages costs little more than its length.

Links are one array: where each state's sources begin in it, then all the sources. They are empty
where most moves are possible.
"""

import numpy as np

from streamfilter.hmm.chain import Chain, normalised
from streamfilter.hmm.jit import Floats, Ints, inlined

DENSE = np.empty(0, np.int64)
MANY_STATES = 24
NEGLIGIBLE = 1e-12


def step_matrix(chain: Chain) -> Floats:
    """Among many states, less the chance of passing through a long row of them in one step."""
    if chain.rates is None or len(chain.initial) < MANY_STATES:
        return chain.transitions
    return normalised(chain.transitions * ((chain.transitions > NEGLIGIBLE) | (chain.rates != 0)))


def links_of(transitions: Floats) -> Ints:
    """From each rule's matrix."""
    is_possible = transitions.sum(axis=0).T > 0
    states = len(is_possible)
    if states < MANY_STATES or is_possible.mean() > 1 / 4:
        return DENSE
    starts = states + 1 + np.append(0, is_possible.sum(axis=1).cumsum())
    return np.concatenate([starts, np.nonzero(is_possible)[1]])


@inlined
def count_sources(links: Ints, state: int, states: int) -> int:
    return int(links[state + 1] - links[state]) if len(links) else states


@inlined
def source_at(links: Ints, state: int, position: int) -> int:
    return int(links[links[state] + position]) if len(links) else position
