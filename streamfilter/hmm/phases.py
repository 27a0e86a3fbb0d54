"""Stays with a spread, made of phases: a chain forgets how long it has been in one state."""

import math
from collections.abc import Sequence

import numpy as np

from streamfilter.hmm.chain import Chain
from streamfilter.hmm.jit import Floats, Ints

NARROWEST = 0.05  # a standard deviation, as a share of the mean; it takes 400 phases


def phase_counts(chains: Sequence[Chain]) -> Ints:
    """For each state, enough for its spread in every chain."""
    counts = np.ones(len(chains[0].initial), np.int64)
    for chain in chains:
        for state, spread in chain.spreads.items():
            needed = 2 if spread > 1 else math.ceil(spread**-2 - 1e-3)
            counts[state] = max(counts[state], needed)
    return counts


def in_phases(chain: Chain, counts: Ints) -> Chain:
    """A stay begins in its state's first phase."""
    if counts.max() == 1:
        return chain
    assert chain.rates is not None
    first, size = np.cumsum(counts) - counts, int(counts.sum())
    initial, rates = np.zeros(size), np.zeros((size, size))
    initial[first] = chain.initial
    for state, (start, count) in enumerate(zip(first, counts, strict=True)):
        own, leaving = np.arange(start, start + count), chain.rates[state].clip(min=0)
        onwards, out = _paces(chain.spreads.get(state, 1.0), int(count))
        rates[np.ix_(own, first)] = np.outer(out, leaving)
        rates[own[:-1], own[1:]] = onwards * leaving.sum()
    return Chain.from_rates(initial, rates)


def _paces(spread: float, count: int) -> tuple[Floats, Floats]:
    """The rates to each next phase, and out of each phase, of a stay whose mean is 1."""
    onwards, out = np.zeros(count - 1), np.ones(count)
    if spread > 1:  # most stays are short, and a few go on to a long phase
        onwards[0] = out[1:] = spread**-2
        out[0] = 2 - spread**-2
    elif spread < 1 and count > 1:  # equal phases, and a last one that makes up the variance
        excess = math.sqrt(max(count * spread**2 - 1, 0) / (count - 1))
        each = (1 - excess) / count
        onwards[:], out[:] = 1 / each, 0
        out[-1] = 1 / (1 - each * (count - 1))
    return onwards, out
