"""Scoring on stretches of time that a model did not learn from."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import numpy as np

from streamfilter.hmm.inference import Sequences, filter_scores
from streamfilter.hmm.jit import Flags, Floats
from streamfilter.hmm.model import Hmm
from streamfilter.offline.evaluate import losses

FOLDS = 5
LEAST_LABELS = 50
WORTHWHILE = 0.99  # a change must cut the loss to this share, or it is taken for luck
T = TypeVar("T")


class Folds:
    """Each step is in one fold. Stretches are as long as leaves every state in several folds."""

    def __init__(self, data: Sequences) -> None:
        assert data.labels is not None
        self.data, self.labels = data, data.labels
        is_known = self.labels >= 0
        progress = (is_known.cumsum() - 1).clip(0) / max(is_known.sum(), 1)
        for stretches in (FOLDS, 4 * FOLDS, 16 * FOLDS):
            self.of_step = (progress * stretches).astype(np.int64) % FOLDS
            counts = np.zeros((FOLDS, self.labels.max() + 1))
            np.add.at(counts, (self.of_step[is_known], self.labels[is_known]), 1)
            if (counts.max(axis=0) < 0.8 * counts.sum(axis=0))[
                counts.sum(axis=0) > 0.02 * counts.sum()
            ].all():
                break
        others = (counts.sum(axis=0) - counts)[self.of_step]
        steps = np.arange(len(others))
        # No model can know a state that it has never been shown.
        self.scored: Flags = is_known & (others[steps, self.labels] > 0)
        chances = (others[steps, self.labels] + 0.5) / (others + 0.5).sum(axis=1)
        self.can_judge = bool(
            self.scored.sum() >= LEAST_LABELS and len(np.unique(self.labels[self.scored])) > 1
        )
        self.constant_loss = float(losses(chances[self.scored]).mean()) if self.can_judge else 0.0

    def flattery(self, choices: int) -> float:
        """By about this factor, a loss is too low once so many things have been chosen by it."""
        return 1 + choices / (1 + int(np.count_nonzero(np.diff(self.labels[self.scored]))))

    def __iter__(self) -> Iterator[Flags]:
        """Which steps are held out."""
        return (self.of_step == fold for fold in range(FOLDS))

    def loss(self, model: Hmm, data: Sequences, scores: Floats) -> float:
        """Of the filter, given each step's log-likelihoods, which are overwritten."""
        beliefs = model.by_group(filter_scores(model, data, scores).beliefs[self.scored])
        return float(losses(beliefs[np.arange(len(beliefs)), self.labels[self.scored]]).mean())


def improved(current: T, options: Iterable[T], loss: Callable[[T], float]) -> T:
    challenger = min(options, key=loss)
    return challenger if loss(challenger) < loss(current) * WORTHWHILE else current
