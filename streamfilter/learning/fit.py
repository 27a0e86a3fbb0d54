"""Learning a model from a table."""

import logging
import time
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from streamfilter.hmm.baum_welch import Learned, learn, reestimate_sensors
from streamfilter.hmm.chain import Chain
from streamfilter.hmm.inference import Sequences, filtered, smoothed
from streamfilter.hmm.model import Hmm
from streamfilter.hmm.sensors.discrete import Discrete
from streamfilter.learning.calibration import fit_labelled
from streamfilter.learning.guessing import first_guesses
from streamfilter.learning.model_file import rounded

log = logging.getLogger(__name__)

TRIAL_STEPS, TRIAL_ITERATIONS = 50_000, 30


class Effort(NamedTuple):
    iterations: int
    starts: int
    seed: int


def fit(start: Hmm, data: Sequences, effort: Effort, *, is_blank: bool) -> dict[str, Any]:
    """The learned model as a document, with a record of the fit."""
    record: dict[str, Any] = {"steps": len(data.values), "sequences": len(data.bounds) - 1}
    if data.labels is not None:
        learned, loss = fit_labelled(start, data, effort.iterations, is_free=is_blank)
        record["labelled_steps"] = int(np.count_nonzero(data.labels >= 0))
        if loss is not None:
            record["held_out_log_loss"] = round(loss, 4)
    else:
        guess = _best_start(start, data, effort) if is_blank else start
        learned = learn(guess, data, effort.iterations, progress=_Progress())
    if learned.iterations == effort.iterations:
        log.warning(
            "it was still improving after %d iterations; see --iterations", effort.iterations
        )
    readings = data._replace(labels=None)
    document = rounded(_hedged(learned.model, data), readings.part(0, TRIAL_STEPS))
    _, log_likelihood, impossible = filtered(Hmm.from_document(document), readings)
    if impossible:
        log.warning("%d steps were left out, as the start model's zeros rule them out", impossible)
    scores = {"log_likelihood": round(log_likelihood, 4), "iterations": learned.iterations}
    return document | {"fit": scores | record}


def _hedged(model: Hmm, data: Sequences) -> Hmm:
    """A value that n steps never showed gets half a reading in n, not next to nothing."""
    if not any(isinstance(sensor, Discrete) for sensor in model.sensors):
        return model
    steps = smoothed(model, data).beliefs.sum(axis=0)
    sensors = (s.hedged(steps) if isinstance(s, Discrete) else s for s in model.sensors)
    return replace(model, sensors=tuple(sensors))


def _best_start(blank: Hmm, data: Sequences, effort: Effort) -> Hmm:
    sample = _spread_sample(data)
    trials: list[Learned] = []
    for guess in first_guesses(blank, sample, effort.starts, effort.seed):
        trials.append(learn(guess, sample, TRIAL_ITERATIONS))
        log.info(
            "start %d of %d: log-likelihood %.2f",
            len(trials),
            effort.starts,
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
