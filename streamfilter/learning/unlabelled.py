"""Learning states without labels, by Baum-Welch from START or from the best of several guesses."""

import logging
import time
from dataclasses import replace
from itertools import combinations

import numpy as np

from streamfilter.hmm.baum_welch import Learned, learn, reestimate_sensors
from streamfilter.hmm.chain import Chain
from streamfilter.hmm.inference import Sequences, smoothed
from streamfilter.hmm.jit import Floats
from streamfilter.hmm.model import Hmm
from streamfilter.learning.guessing import first_guesses
from streamfilter.learning.request import Request

log = logging.getLogger(__name__)

TRIAL_STEPS, TRIAL_ITERATIONS = 50_000, 30
RARE = 0.02  # of the steps


def learn_states(start: Hmm, data: Sequences, request: Request) -> Learned:
    guess = start if request.start else _best_start(start, data, request)
    prior = request.start if start.step else None  # a short recording shows few whole stays
    learned = learn(guess, data, request.iterations, progress=_Progress(), prior=prior)
    if learned.iterations == request.iterations:
        log.warning(
            "it was still improving after %d iterations; see --iterations", learned.iterations
        )
    model = learned.model
    beliefs = model.by_state(smoothed(model, data).beliefs)
    if not request.start:
        _point_out_spare_states(model, data, beliefs)
    # A value that n steps never showed gets half a reading in n, not next to nothing.
    steps = beliefs.sum(axis=0)
    sensors = (sensor.hedged(steps) for sensor in model.sensors)
    return learned._replace(model=replace(model, sensors=tuple(sensors)))


def _point_out_spare_states(model: Hmm, data: Sequences, beliefs: Floats) -> None:
    names, shares = model.states.names, beliefs.mean(axis=0)
    notes = [f"{names[i]} is nearly empty" for i in np.flatnonzero(shares < RARE / len(names))]
    # How much better each state explains its own steps than another state does, in nats a step.
    fits = (
        beliefs.T
        @ model.log_likelihoods(data.values).clip(-50)
        / (beliefs.sum(axis=0)[:, None] + 1e-9)
    )
    leads = fits.diagonal()[:, None] - fits
    for a, b in combinations(range(len(names)), 2):
        if min(leads[a, b], leads[b, a]) < (0.1 if min(shares[[a, b]]) > 3 * RARE else 2):
            notes.append(f"{names[a]} and {names[b]} are nearly twins")
    if notes:
        log.warning("%s; fewer --states may do as well", "; ".join(notes[:6]))


def _best_start(blank: Hmm, data: Sequences, request: Request) -> Hmm:
    sample = _spread_sample(data)
    trials: list[Learned] = []
    for guess in first_guesses(blank, sample, request.starts, request.seed):
        trials.append(learn(guess, sample, TRIAL_ITERATIONS))
        log.info(
            "start %d of %d: log-likelihood %.2f",
            len(trials),
            request.starts,
            trials[-1].log_likelihood,
        )
    best = max(trials, key=lambda trial: trial.log_likelihood).model
    return _sorted(best, sample)


def _spread_sample(data: Sequences) -> Sequences:
    """Stretches from all through the data, as a rare state may show only late."""
    if len(data.values) <= TRIAL_STEPS:
        return data
    length = TRIAL_STEPS // 100
    starts = np.linspace(0, len(data.values) - length, 100).astype(np.int64)
    steps = (starts[:, None] + np.arange(length)).ravel()
    bounds = np.union1d(np.arange(101) * length, np.flatnonzero(np.isin(steps, data.bounds)))
    return Sequences(data.values[steps], bounds)


def _sorted(model: Hmm, data: Sequences) -> Hmm:
    """Number the states by their first sensor's level."""
    beliefs = smoothed(model, data).beliefs
    seen = ~np.isnan(data.values[:, 0])
    order = np.argsort(data.values[seen, 0] @ beliefs[seen] / (beliefs[seen].sum(axis=0) + 1e-12))
    chain, grid = model.chain, np.ix_(order, order)
    initial = np.full(len(order), 1 / len(order))
    chain = Chain(
        initial, chain.transitions[grid], None if chain.rates is None else chain.rates[grid]
    )
    sensors = reestimate_sensors(model, data.values, np.ascontiguousarray(beliefs[:, order]))
    return replace(model, chain=chain, sensors=sensors)


class _Progress:
    def __init__(self) -> None:
        self._said_at = -np.inf

    def __call__(self, iteration: int, log_likelihood: float) -> None:
        if time.monotonic() > self._said_at + 1:
            self._said_at = time.monotonic()
            log.info("iteration %d: log-likelihood %.4f", iteration, log_likelihood)
