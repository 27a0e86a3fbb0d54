"""Honest probabilities from labelled data.

Real readings are not independent given the state: a warm room stays warm. Counted in full, the
same evidence is counted again at every step. So each sensor's weight, and the shape of the noise
where that is free, are chosen by how well the filter does on blocks that it did not learn from.
"""

import logging
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from streamfilter.hmm.baum_welch import Learned, learn
from streamfilter.hmm.chain import normalised
from streamfilter.hmm.inference import Sequences, filter_scores
from streamfilter.hmm.jit import Floats
from streamfilter.hmm.model import Hmm
from streamfilter.learning.shapes import Candidate, candidates
from streamfilter.offline.evaluate import losses

log = logging.getLogger(__name__)

BLOCKS = 5
WEIGHTS = (1, 0.7, 0.5, 0.3, 0.2, 0.1, 0.05, 0.02, 0.01, 0.003, 0.001)
WORTHWHILE = 0.99  # a change must cut the loss to this share, or it is taken for luck
MOST_STEPS = 200_000
LEAST_LABELS = 50


class Fold(NamedTuple):
    model: Hmm
    held_out: Sequences
    scores: list[Floats]  # each sensor's log-likelihoods at weight 1


def fit_labelled(
    start: Hmm, data: Sequences, iterations: int, *, is_free: bool
) -> tuple[Learned, float | None]:
    """Also returns the log loss on held-out blocks. `is_free` lets the sensors' types change."""
    assert data.labels is not None
    first = int((data.labels >= 0).argmax())
    sample = data.part(first, first + MOST_STEPS) if len(data.values) > MOST_STEPS else data
    if np.count_nonzero(data.labels >= 0) < LEAST_LABELS or not start.sensors:
        return _train(Candidate("", start), data, iterations), None
    start = _weighted(start, [1.0] * len(start.sensors))
    best = None
    for candidate in candidates(start, sample) if is_free else [Candidate("as given", start)]:
        loss, weights = _choose_weights(list(_folds(candidate, sample)))
        log.info("%s: log loss %.4f on held-out blocks", candidate.name, loss)
        if best is None or loss < best[0] * 0.95 - 0.002:  # the plainer shapes come first
            best = loss, weights, candidate
    assert best
    loss, weights, candidate = best
    learned = _train(candidate, data, iterations)
    return learned._replace(model=_weighted(learned.model, weights)), loss


def _train(candidate: Candidate, data: Sequences, iterations: int) -> Learned:
    assert data.labels is not None
    learned = learn(candidate.model, data, iterations)
    model = learned.model
    counts = np.bincount(data.labels[data.labels >= 0], minlength=len(model.published))
    shares = normalised((counts / np.bincount(model.states.group_of))[model.states.group_of] + 1)
    # One recording starts in one state. The next may start in any, so add one start of each.
    initial = normalised(
        model.chain.initial * (len(data.bounds) - 1) + shares * (model.chain.initial > 0)
    )
    sensors = [candidate.finish(sensor, counts + 1.0) for sensor in model.sensors]
    chain = replace(model.chain, initial=initial)
    return learned._replace(model=replace(model, chain=chain, sensors=tuple(sensors)))


def _weighted(model: Hmm, weights: list[float]) -> Hmm:
    sensors = (s.replace(weight=weight) for s, weight in zip(model.sensors, weights, strict=True))
    return replace(model, sensors=tuple(sensors))


def _folds(candidate: Candidate, data: Sequences) -> Iterator[Fold]:
    assert data.labels is not None
    labelled = np.flatnonzero(data.labels >= 0)
    edges = [0, *(block[0] for block in np.array_split(labelled, BLOCKS)[1:]), len(data.values)]
    for start, stop in pairwise(edges):
        model = _train(candidate, data.without(start, stop), 20).model
        held_out = data.part(start, stop)
        scores = [
            sensor.log_likelihoods(held_out.values, column) for sensor, column in model.placed
        ]
        yield Fold(model, held_out, scores)


def _choose_weights(folds: list[Fold]) -> tuple[float, list[float]]:
    """The best weight for all sensors alike, then for each in turn."""

    @cache
    def loss(weights: tuple[float, ...]) -> float:
        return float(np.concatenate([_losses(fold, weights) for fold in folds]).mean())

    def best(current: tuple[float, ...], options: list[tuple[float, ...]]) -> tuple[float, ...]:
        challenger = min(options, key=loss)
        return challenger if loss(challenger) < loss(current) * WORTHWHILE else current

    sensors = len(folds[0].scores)
    weights = best((1.0,) * sensors, [(weight,) * sensors for weight in WEIGHTS])
    for i in [*range(sensors)] * 2:
        weights = best(weights, [(*weights[:i], weight, *weights[i + 1 :]) for weight in WEIGHTS])
    return loss(weights), list(weights)


def _losses(fold: Fold, weights: tuple[float, ...]) -> Floats:
    labels = fold.held_out.labels
    assert labels is not None
    total = np.zeros_like(fold.scores[0])
    for weight, scores in zip(weights, fold.scores, strict=True):
        total += weight * scores
    total = fold.model.for_phases(total)
    beliefs = fold.model.by_group(filter_scores(fold.model, fold.held_out, total).beliefs)
    return losses(beliefs[labels >= 0, labels[labels >= 0]])
