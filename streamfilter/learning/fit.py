"""Learning a model from a table."""

import logging
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from streamfilter.data.source import Source
from streamfilter.errors import UserError, at
from streamfilter.hmm.baum_welch import Learned, learn, reestimate_sensors
from streamfilter.hmm.chain import Chain
from streamfilter.hmm.inference import Sequences, filtered, smoothed
from streamfilter.hmm.model import Hmm
from streamfilter.hmm.sensors.discrete import Discrete
from streamfilter.learning.appliance import with_own_times, with_standby, working_state
from streamfilter.learning.baselines import normal_model
from streamfilter.learning.calibration import fit_labelled
from streamfilter.learning.guessing import first_guesses, with_holds
from streamfilter.learning.model_file import rounded
from streamfilter.learning.request import Request
from streamfilter.learning.stages import with_stages
from streamfilter.learning.wear import learn_wear, wear_model
from streamfilter.offline.steps import arrange

log = logging.getLogger(__name__)

TRIAL_STEPS, TRIAL_ITERATIONS = 50_000, 30


def fit(source_for: Callable[[Hmm], Source], start: Hmm, request: Request) -> dict[str, Any]:
    """The learned model as a document, with a record of the fit. `start` may be a blank one."""
    source = source_for(start)
    rows = source.whole()
    if rows.labels is not None and rows.labels.max() < 0:
        raise UserError(f"no row has a label in the column {request.label!r}")
    if not request.start and start.step and rows.stamps is not None:
        start = with_holds(start, rows.entities, rows.stamps, rows.values)
    data = arrange(start, source.settings, rows, for_learning=not request.wear).sequences
    working = working_state(start) if rows.labels is None else None
    if working is not None:
        start, loads = with_own_times(with_standby(start, data), data, working)
        if not loads:
            raise UserError("has no whole load to learn from; record until one has finished")
    if request.stages:
        with at("--stages"):
            state = start.published.position(request.stages)
            return _finished(*with_stages(start, state, source.settings, rows))
    if request.wear or request.normal:
        model = (
            wear_model(start, data)
            if request.wear
            else normal_model(start, data, request.normal or 0)
        )
        source = source_for(model)
        data = arrange(model, source.settings, source.whole(), quiet=True).sequences
        return _finished(learn_wear(model, data) if request.wear else model, data)
    if working is not None:
        return _finished(start, data)
    return _fit_states(start, data, request, is_blank=not request.start)


def _finished(model: Hmm, data: Sequences, **record: Any) -> dict[str, Any]:
    readings = data._replace(labels=None)
    document = rounded(model, readings.part(0, TRIAL_STEPS * 20 // max(model.size, 20)))
    _, log_likelihood, impossible = filtered(Hmm.from_document(document), readings)
    if impossible:
        log.warning("%d steps were left out, as the start model's zeros rule them out", impossible)
    size = {"steps": len(data.values), "sequences": len(data.bounds) - 1}
    return document | {"fit": {"log_likelihood": round(log_likelihood, 4)} | size | record}


def _fit_states(start: Hmm, data: Sequences, effort: Request, *, is_blank: bool) -> dict[str, Any]:
    record: dict[str, Any] = {}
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
    return _finished(_hedged(learned.model, data), data, iterations=learned.iterations, **record)


def _hedged(model: Hmm, data: Sequences) -> Hmm:
    """A value that n steps never showed gets half a reading in n, not next to nothing."""
    if not any(isinstance(sensor, Discrete) for sensor in model.sensors):
        return model
    steps = model.by_state(smoothed(model, data).beliefs.sum(axis=0))
    sensors = (s.hedged(steps) if isinstance(s, Discrete) else s for s in model.sensors)
    return replace(model, sensors=tuple(sensors))


def _best_start(blank: Hmm, data: Sequences, effort: Request) -> Hmm:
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
