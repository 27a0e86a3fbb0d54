"""`fit --model START --label`: labels adjust a model as evidence adjusts a prior.

Many labels count anew. A few, such as corrections, are too few and too one-sided for that, so they
turn a few of START's knobs, against the pull of what START said of all the other steps.
"""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from streamfilter.durations import HOUR
from streamfilter.hmm.chain import Chain, normalised
from streamfilter.hmm.inference import Sequences, filtered, smoothed
from streamfilter.hmm.jit import Flags, Floats, Ints
from streamfilter.hmm.model import Hmm
from streamfilter.hmm.sensors.base import Sensor
from streamfilter.hmm.sensors.boolean import Boolean
from streamfilter.learning.calibration import try_out
from streamfilter.learning.choosing import Choice
from streamfilter.learning.folds import Folds
from streamfilter.learning.shapes import Candidate
from streamfilter.offline.evaluate import losses

log = logging.getLogger(__name__)

MANY = 0.2  # of the steps have a label
ENOUGH = 0.5  # the chance at which a label is met
PULL = 40  # what START said of all other steps counts as much as this many labels
STIFFNESS = 0.05  # the cost, in labels' log loss, of turning a knob by a factor of e
FIRST_TURNS, TURNS = (1.0, -1.0, 2.0, -2.0), (1.0, -1.0, 0.4, -0.4)
MOST_WORK = 3_000_000  # steps times states, in each try
Knobs = tuple[float, ...]


def adjust(start: Hmm, data: Sequences) -> Choice:
    folds = Folds(data)
    if (folds.labels >= 0).mean() < MANY or not folds.can_judge or start.doubt:
        return _turned(start, data)
    before = folds.loss(start, data, start.log_likelihoods(data.values))
    trial = try_out(Candidate("", start, is_prior=True), data, folds)
    if trial.loss < before:
        return Choice(trial.model, "START, learned anew", trial.loss, folds.constant_loss, before)
    return Choice(
        start, "START as it is, as learning did not help", before, folds.constant_loss, before
    )


def _turned(start: Hmm, data: Sequences) -> Choice:
    data = _around_labels(data, MOST_WORK // start.size)
    assert data.labels is not None
    unlabelled = data._replace(labels=None)
    said = start.by_group(smoothed(start, unlabelled).beliefs).argmax(axis=1)
    labels, weights = _spread_out(data, said, round(HOUR / start.step) if start.step else 1)
    known, others = np.flatnonzero(labels >= 0), np.flatnonzero(labels < 0)[::5]
    weights, truth, said = weights[known], labels[known], said[others]

    @cache
    def outcome(knobs: Knobs) -> tuple[Floats, float]:
        """The chance that each label is given, and the cost of the change."""
        beliefs = start.by_group(filtered(_with_knobs(start, knobs), unlabelled).beliefs)
        # Bounded, for the steps that look like the corrected ones must be free to change.
        departure = (1 - beliefs[others, said]).sum() / max(len(others), 1)
        return beliefs[known, truth], PULL * departure + STIFFNESS * np.square(knobs).sum()

    def best_for(chosen: Flags) -> Knobs:
        if not chosen.any():
            return still

        def cost(knobs: Knobs) -> float:
            chances, change = outcome(knobs)
            usual = np.average(_shortfall(chances[chosen]), weights=weights[chosen])
            return float(usual * weights.sum() + change)  # half of them pull as hard as all

        return _descend(still, cost)

    still = (0.0,) * _count_knobs(start)
    is_later = weights.cumsum() > weights.sum() / 2
    tried = np.where(is_later, outcome(best_for(~is_later))[0], outcome(best_for(is_later))[0])
    before, after = (np.average(losses(x), weights=weights) for x in (outcome(still)[0], tried))
    log.info("tried it on each half of the labels, after learning from the other")
    is_given = data.labels[known] >= 0
    met, now_met = ((x[is_given] >= ENOUGH).mean() for x in (outcome(still)[0], tried))
    if after > 0.8 * before - 0.05 or now_met <= met:
        what = f"START as it is, which meets {met:.0%} of the labels; no change was clearly better"
        return Choice(start, what, before, None, before)
    model = _with_knobs(start, best_for(np.ones(len(known), np.bool_)))
    what = f"START with other dwells and sensors, which meets {now_met:.0%} of held-out labels"
    return Choice(model, f"{what}, not {met:.0%}", after, None, before)


def _shortfall(chances: Floats) -> Floats:
    """A correction asks for the right state, not for certainty; and some ask the impossible.

    Being less sure of the wrong state earns little, though enough to show which way to turn.
    """
    unmet = np.maximum(1 - chances / ENOUGH, 0)
    return unmet + 0.3 * np.log1p(np.maximum(losses(chances / ENOUGH), 0))


def _around_labels(data: Sequences, most: int) -> Sequences:
    """The steps nearest to a label."""
    if len(data.values) <= most:
        return data
    steps, labelled = np.arange(len(data.values)), np.flatnonzero(np.array(data.labels) >= 0)
    following = np.searchsorted(labelled, steps).clip(max=len(labelled) - 1)
    distances = np.minimum(abs(labelled[following] - steps), abs(labelled[following - 1] - steps))
    return data.only(distances <= np.partition(distances, most)[most])


def _spread_out(data: Sequences, said: Ints, most: int) -> tuple[Ints, Floats]:
    """Labels, and their weights. Each span of labelled steps weighs one.

    A label also speaks for the rest of its silence, if the reading that ends it soon bears it out.
    """
    labels = np.array(data.labels)
    readings = np.nan_to_num(data.values, nan=np.inf)
    changes = np.flatnonzero((readings[1:] != readings[:-1]).any(axis=1)) + 1
    for last in np.flatnonzero(np.diff(labels, append=-1) * (labels >= 0)):
        ahead = slice(last + 1, last + 1 + most)
        agrees = np.flatnonzero((said[ahead] == labels[last]) | (labels[ahead] >= 0))
        if len(agrees) and np.diff(np.searchsorted(changes, [last, last + agrees[0] - 1])) <= 0:
            labels[last : last + 1 + agrees[0]] = labels[last]
    spans = np.diff(labels, prepend=-1).astype(np.bool_).cumsum()
    return labels, 1 / np.bincount(spans)[spans]


def _descend(knobs: Knobs, loss: Callable[[Knobs], float]) -> Knobs:
    """The one knob that does most goes first, or small gains from the others would lead astray."""

    def turned(i: int, turns: Sequence[float]) -> list[Knobs]:
        return [(*knobs[:i], round(knobs[i] + turn, 1), *knobs[i + 1 :]) for turn in turns]

    knobs = min([knobs, *(k for i in range(len(knobs)) for k in turned(i, FIRST_TURNS))], key=loss)
    for _ in range(4):
        before = knobs
        for i in range(len(knobs)):
            knobs = min([knobs, *turned(i, TURNS)], key=loss)
        if loss(knobs) > 0.98 * loss(before):
            break
    return knobs


def _count_knobs(model: Hmm) -> int:
    states = len(model.published)
    return states + sum(states if isinstance(sensor, Boolean) else 1 for sensor in model.sensors)


def _with_knobs(model: Hmm, knobs: Knobs) -> Hmm:
    """Each is a logarithm: of a published state's stay, a boolean's odds, or another's weight."""
    factors, group_of = iter(np.exp(knobs)), model.states.group_of

    def by_state() -> Floats:
        return np.array([next(factors) for _ in model.published.names], np.float64).take(group_of)

    def turned(sensor: Sensor) -> Sensor:
        if isinstance(sensor, Boolean):
            odds = sensor.table * np.column_stack([np.ones(len(group_of)), by_state()])
            return sensor.with_table(normalised(odds))
        weight = min(sensor.weight * float(next(factors)), 10)
        return sensor if weight == sensor.weight else sensor.replace(weight=weight)

    slowing = np.where(group_of[:, None] != group_of, 1 / by_state()[:, None], 1.0)
    chains = [_slowed(chain, slowing) for chain in model.chains]
    return replace(model.with_chains(chains), sensors=tuple(map(turned, model.sensors)))


def _slowed(chain: Chain, factors: Floats) -> Chain:
    if chain.rates is None:
        return Chain(chain.initial, normalised(chain.transitions * factors))
    return replace(Chain.from_rates(chain.initial, chain.rates * factors), spreads=chain.spreads)
