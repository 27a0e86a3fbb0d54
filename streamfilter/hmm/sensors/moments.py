"""Weighted means and spreads, for the sensors that learn them."""

import numpy as np

from streamfilter.hmm.jit import Floats, kernel

NO_DATA = 1e-9  # a state with less weight than this keeps its parameters


def moments(values: Floats, weights: Floats, near: Floats) -> tuple[Floats, Floats, Floats]:
    """For each column of weights: its total, the values' mean, and their squares about it.

    Sums are taken about `near`, a guess at each mean, which stands where there is no data.
    """
    sums = np.zeros((3, weights.shape[1]))
    _accumulate(np.ascontiguousarray(values), weights, near, sums)
    total, first, second = sums
    shift = np.divide(first, total, out=np.zeros_like(total), where=total > NO_DATA)
    return total, near + shift, np.maximum(second - shift * first, 0.0)


def deviation(squares: Floats, total: Floats, before: Floats, values: Floats) -> Floats:
    """The standard deviation, kept from collapsing onto a run of equal values."""
    variance = np.divide(squares, total, out=before**2, where=total > NO_DATA)
    return np.maximum(np.sqrt(variance), narrowest(values))


def narrowest(values: Floats) -> float:
    """The least spread a state may have: the error of rounding to the sensor's resolution."""
    sample = values[:: len(values) // 5000 + 1].ravel()
    gaps = np.diff(np.unique(sample))
    if len(gaps) == 0:
        return max(abs(float(sample[0])), 1.0) * 1e-3
    # With few distinct values the gaps are the signal, not the resolution.
    return float(np.clip(gaps.min() / 12**0.5, sample.std() * 1e-4, sample.std() * 0.1))


@kernel
def _accumulate(values: Floats, weights: Floats, near: Floats, sums: Floats) -> None:
    for start in range(0, len(values), 64):  # a block stays in cache while each state reads it
        for state in range(len(near)):
            total = first = second = 0.0
            for t in range(start, min(start + 64, len(values))):
                weight, offset = weights[t, state], values[t] - near[state]
                total += weight
                first += weight * offset
                second += weight * offset * offset
            sums[0, state] += total
            sums[1, state] += first
            sums[2, state] += second
