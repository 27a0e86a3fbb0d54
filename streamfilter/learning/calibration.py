"""Honest probabilities from labelled data.

Real readings are not independent given the state: a warm room stays warm. Counted in full, the
same evidence is counted again at every step. So each sensor's weight is chosen by how well the
filter does on stretches that it did not learn from.
"""

from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from streamfilter.hmm.baum_welch import learn
from streamfilter.hmm.chain import normalised
from streamfilter.hmm.inference import Sequences
from streamfilter.hmm.jit import Floats
from streamfilter.hmm.model import Hmm
from streamfilter.learning.folds import Folds, improved
from streamfilter.learning.shapes import Candidate

WEIGHTS = (1, 0.7, 0.5, 0.3, 0.2, 0.1, 0.05, 0.02, 0.01, 0.003, 0.001)
MOST_WEIGHED_SINGLY = 8


class Trial(NamedTuple):
    candidate: Candidate
    model: Hmm  # learned from all the data, and weighted
    loss: float
    scores: Floats  # each step's log-likelihoods, by a model that did not learn from it


def try_out(candidate: Candidate, data: Sequences, folds: Folds) -> Trial:
    model = train(candidate, data, 20)
    parts = np.zeros((len(model.sensors), len(data.values), len(model.states)))
    for held_out in folds:
        other = train(candidate, data.only(~held_out), 20)
        for part, (sensor, column) in zip(parts, other.placed, strict=True):
            own = other.shown_to(sensor, column, data.values[held_out])
            part[held_out] = sensor.log_likelihoods(*own) / sensor.weight

    def scores(weights: tuple[float, ...]) -> Floats:
        return model.for_phases(np.tensordot(weights, parts, 1))

    @cache
    def loss(weights: tuple[float, ...]) -> float:
        return folds.loss(model, data, scores(weights))

    count = len(parts)
    weights = improved((1.0,) * count, [(float(weight),) * count for weight in WEIGHTS], loss)
    for i in [*range(count)] * (2 if count <= MOST_WEIGHED_SINGLY else 1):
        options = WEIGHTS if count <= MOST_WEIGHED_SINGLY else WEIGHTS[::3]
        weights = improved(weights, [(*weights[:i], w, *weights[i + 1 :]) for w in options], loss)
    return Trial(candidate, weighted(model, weights), loss(weights), scores(weights))


def train(candidate: Candidate, data: Sequences, iterations: int) -> Hmm:
    assert data.labels is not None
    start, group_of = candidate.model, candidate.model.states.group_of
    is_counting = (data.labels >= 0).all() and start.size == len(start.published)
    iterations = min(iterations, 3) if is_counting else iterations  # as rates take a few to settle
    unweighted = weighted(start, (1.0,) * len(start.sensors))
    model = learn(unweighted, data, iterations, prior=start if candidate.is_prior else None).model
    labelled = np.bincount(data.labels[data.labels >= 0], minlength=len(model.published))
    counts = (labelled / np.bincount(group_of))[group_of] + 1
    # One recording starts in one state. The next may start in any, so add one start of each.
    starts = model.chain.initial * (len(data.bounds) - 1)
    initial = normalised(starts + normalised(counts) * (model.chain.initial > 0))
    sensors = tuple(candidate.finish(sensor, counts) for sensor in model.sensors)
    return replace(model, chain=replace(model.chain, initial=initial), sensors=sensors)


def weighted(model: Hmm, weights: tuple[float, ...]) -> Hmm:
    pairs = zip(model.sensors, weights, strict=True)
    return replace(
        model, sensors=tuple(s if s.weight == w else s.replace(weight=w) for s, w in pairs)
    )
