"""How well a model tells the time left in stays that it did not learn from, beside a timer."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streamfilter.engine.settings import LEVELS
from streamfilter.engine.until import passages_of
from streamfilter.hmm.jit import Flags, Floats, Ints
from streamfilter.hmm.model import Hmm

FOLDS = 3
MOST_SCORED = 3000  # steps of each fold


class Errors(NamedTuple):
    """The mean size of the error, in steps."""

    model: float
    timer: float


class Countdown:
    """`until`, for many beliefs at once, where no rule matches."""

    def __init__(self, model: Hmm, is_target: Flags) -> None:
        plain = replace(model, context=replace(model.context, rules=()))
        self._passages = passages_of(plain, [is_target], 0)

    def steps_left(self, beliefs: Floats) -> Floats:
        """By level, then by belief."""
        arrived = beliefs @ self._passages.arrived[0, 0, :-1].T
        return np.array([self._passages.steps[(arrived < level).sum(axis=1)] for level in LEVELS])


def scored_steps(lengths: Ints) -> tuple[Ints, Ints, Ints]:
    """Some steps of stays laid end to end: their positions, the steps gone, and those left."""
    positions = np.arange(0, lengths.sum(), lengths.sum() // MOST_SCORED + 1)
    stay = np.searchsorted(lengths.cumsum(), positions, "right")
    left = lengths.cumsum()[stay] - positions
    return positions, lengths[stay] - left, left


def timer(lengths: Floats | Ints, gone: Ints) -> Floats:
    """The steps left, by the median of the past lengths that are longer than the steps gone."""
    past = np.sort(lengths)
    first = np.searchsorted(past, gone, "right").clip(max=len(past) - 1)
    middle = (first + len(past) - 1) / 2
    return np.asarray((np.interp(middle, np.arange(len(past)), past) - gone).clip(0))
