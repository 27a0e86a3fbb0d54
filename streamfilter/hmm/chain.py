"""The Markov chain beneath a model: where it goes, where it settles and what it visits."""

import math
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from streamfilter.hmm.jit import Floats


@dataclass(frozen=True)
class Chain:
    initial: Floats
    transitions: Floats
    rates: Floats | None = None  # per step, where the chain moves in continuous time
    # With rates: for the states whose stay has one, its standard deviation as a share of the mean.
    spreads: dict[int, float] = field(default_factory=dict)

    @classmethod
    def from_rates(cls, initial: Floats, rates: Floats) -> "Chain":
        """The diagonal of `rates` is ignored."""
        rates = rates - np.diag(np.diag(rates))
        rates -= np.diag(rates.sum(axis=1))
        return cls(initial, _flow(rates), rates)

    def after(self, steps: float) -> Floats:
        """The transition matrix over many steps; only a chain with rates takes fractions."""
        if self.rates is not None:
            return _flow(self.rates * steps)
        result, square = np.eye(len(self.initial)), self.transitions
        for bit in reversed(f"{int(steps):b}"):
            if bit == "1":
                result = result @ square
            square = normalised(square @ square)
        return result

    def trapped_in(self, targets: NDArray[np.bool_]) -> "Chain":
        """The same chain, except that it never leaves these states."""
        if self.rates is not None:
            return Chain.from_rates(self.initial, self.rates * ~targets[:, None])
        return Chain(
            self.initial, np.where(targets[:, None], np.eye(len(targets)), self.transitions)
        )

    def reach(self, targets: NDArray[np.bool_], steps: float) -> Floats:
        """From each state, the chance of being in a target at some time within the steps."""
        return np.asarray(self.trapped_in(targets).after(steps) @ targets)

    def stationary(self) -> Floats:
        """The long-run share of time in each state, from `initial` if the start matters."""
        # Staying put half the time removes any period and leaves the shares as they are.
        lazy = Chain(self.initial, (self.transitions + np.eye(len(self.initial))) / 2)
        return self.initial @ lazy.after(2.0**100)

    def mean_stay(self) -> Floats:
        """In steps."""
        moves = self.transitions if self.rates is None else self.rates
        leaving = (moves - np.diag(np.diag(moves))).sum(axis=1)
        with np.errstate(divide="ignore"):
            return np.asarray(1 / leaving)


def exponential(matrix: Floats) -> Floats:
    """Of a matrix that is not negative off its diagonal.

    Shifted, its series has no negative terms, so tiny entries keep their precision and zeros
    stay exactly zero. General routines give neither.
    """
    shift = -matrix.diagonal().min()
    positive = matrix + shift * np.eye(len(matrix))
    halvings = _halvings(positive)
    term = total = np.eye(len(matrix))
    for order in range(1, 16 + min(len(matrix), 24)):
        term = term @ positive / (order * 2.0**halvings)
        total = total + term
    total = total * math.exp(-shift / 2.0**halvings)
    for _ in range(halvings):
        total = total @ total
    return total


def _flow(rates: Floats) -> Floats:
    """The exponential of rates, kept summing to one over any length of time."""
    halvings = _halvings(rates)
    total = normalised(exponential(rates / 2.0**halvings))
    for _ in range(halvings):
        total = normalised(total @ total)
    return total


def _halvings(matrix: Floats) -> int:
    return max(0, math.frexp(np.abs(matrix).sum(axis=1).max())[1] + 1)


def normalised(weights: Floats) -> Floats:
    total: Floats = weights.sum(axis=-1, keepdims=True)
    return weights / total


def log(probabilities: Floats) -> Floats:
    with np.errstate(divide="ignore"):
        return np.log(probabilities)
