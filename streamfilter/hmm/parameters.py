"""Reading and checking the numbers in a model."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from streamfilter.errors import UserError, at
from streamfilter.hmm.jit import Floats
from streamfilter.hmm.values import Vocabulary, word

T = TypeVar("T")
Numbers = dict[str, float] | list[float]
Rows = dict[str, list[float]] | list[list[float]]

ROUNDING = 0.005  # how far from 1 a row of rounded probabilities may sum
RAREST = 1e-6  # what learning leaves to something possible that the data never showed


def in_order(
    given: Mapping[str, T] | Sequence[T], names: Vocabulary, default: Any = None
) -> list[T]:
    """One item for each name, from a mapping or a list."""
    if not isinstance(given, Mapping):
        if len(given) != len(names):
            raise UserError(f"needs {len(names)} values, one per {names.kind}, not {len(given)}")
        return list(given)
    if len(set(map(word, given))) < len(given):
        raise UserError(f"names a {names.kind} twice")
    groups_first = sorted(given, key=names.__contains__)  # so that a member's own value stands
    found = {position: given[name] for name in groups_first for position in names.positions(name)}
    for position, name in enumerate(names.names):
        if position not in found and default is None:
            raise UserError(f"needs a value for the {names.kind} {name!r}")
    return [found.get(position, default) for position in range(len(names))]


def per_state(key: str, given: Any, states: Vocabulary, *, least: float = -np.inf) -> Floats:
    """A number, or a table of numbers, for each state."""
    with at(key):
        rows = in_order(given, states)
        try:
            table = np.array(rows, dtype=np.float64)
        except ValueError:
            raise UserError("its lists must all have the same length") from None
        for name, row in zip(states.names, table, strict=True):
            if np.any(row < least):
                bound = "above 0" if least > 0 else "0 or more"
                raise UserError(f"must be {bound}, not {row}", name)
    return table


def spread(key: str, given: Any, states: Vocabulary) -> Floats:
    return per_state(key, given, states, least=1e-100)


def distribution(given: Numbers, names: Vocabulary, *, without: int = -1) -> Floats:
    """Probabilities that sum to one. A name left out has none.

    A group's is divided among those of its members that have none of their own, less `without`.
    """
    shares = np.array(in_order(given, names, default=0.0), dtype=np.float64)
    if isinstance(given, Mapping):
        named = {names.position(name) for name in given if name in names}
        for group in (name for name in given if name not in names):
            members = [state for state in names.positions(group) if state not in named]
            shares[members] = 0
            sharing = [state for state in members if state != without] or members
            shares[sharing] = given[group] / max(len(sharing), 1)
    for name, share in zip(names.names, shares.tolist(), strict=True):
        check_probability(share, name)
    if abs(shares.sum() - 1) > ROUNDING:
        raise UserError(f"the probabilities sum to {shares.sum():.6g}; make them sum to 1")
    return shares / float(shares.sum())


def distributions(key: str, given: Any, states: Vocabulary, names: Vocabulary) -> Floats:
    """One distribution over `names` for each state."""
    rows = []
    with at(key):
        for state, row in zip(states.names, in_order(given, states), strict=True):
            with at(state):
                rows.append(distribution(row, names))
    return np.array(rows)


def check_probability(value: float, *keys: str) -> None:
    if not 0 <= value <= 1:
        raise UserError(f"{value:g} is not a probability; use 0 to 1, or write 25%", *keys)


def percent(share: float) -> str:
    """Never rounded to a certainty."""
    decimals = next((d for d in range(1, 5) if min(share, 1 - share) >= 10 ** -(d + 2) * 0.95), 0)
    is_rounded = not decimals and min(share, 1 - share) > 1e-12
    return f"{'almost ' if is_rounded else ''}{share:.{decimals}%}"


def shares_from(counts: Floats, before: Floats, rarest: float = RAREST) -> Floats:
    """Re-estimate distributions. Zeros stay, no new ones appear, and a row without data is kept."""
    possible = before > 0
    counts = counts * possible
    totals = counts.sum(axis=-1, keepdims=True)
    shares = np.divide(counts, totals, out=before.copy(), where=totals > 1e-12)
    shares = np.where(possible, np.maximum(shares, np.minimum(before, rarest)), 0.0)
    return np.asarray(shares / shares.sum(axis=-1, keepdims=True))


def prior_of(given: Numbers | None, states: Vocabulary) -> Floats:
    """The states' shares in a classifier's training. Even, unless they are given."""
    with at("prior"):
        prior = distribution([1 / len(states)] * len(states) if given is None else given, states)
        if not prior.all():
            raise UserError("every state needs a prior above 0")
    return prior
