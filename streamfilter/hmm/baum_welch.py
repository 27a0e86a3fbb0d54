"""Baum-Welch. Where steps are labelled, it reduces to counting."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamfilter.hmm.chain import Chain, exponential
from streamfilter.hmm.inference import Sequences, smoothed
from streamfilter.hmm.jit import Floats
from streamfilter.hmm.model import Hmm
from streamfilter.hmm.parameters import shares_from
from streamfilter.hmm.sensors.base import Sensor

TOLERANCE = 1e-7
PRIOR_STAYS, PRIOR_READINGS = 0.5, 5
RAREST_MOVE = 1e-9  # per step; lower than for readings, as a step may be a millisecond


class Learned(NamedTuple):
    model: Hmm
    log_likelihood: float  # as last computed, which may be one iteration back
    iterations: int


def learn(
    model: Hmm,
    data: Sequences,
    iterations: int,
    tolerance: float = TOLERANCE,
    progress: Callable[[int, float], None] = lambda iteration, log_likelihood: None,
    prior: Hmm | None = None,
) -> Learned:
    """Iterate that often, or until the log-likelihood moves by less than `tolerance` a step.

    A `prior` counts as a few stays in each state, and a few readings.
    """
    doubt, model = model.doubt, replace(model, doubt=0.0)
    imagined = prior and _imagined_readings(prior)
    moves = np.zeros_like(model.transitions)
    starts = data.bounds[:-1][np.diff(data.bounds) > 0]
    before = -np.inf
    for iteration in range(iterations):
        beliefs, log_likelihood, _ = smoothed(model, data, moves)
        progress(iteration, log_likelihood)
        if abs(log_likelihood - before) < tolerance * len(data.values):
            return Learned(replace(model, doubt=doubt), log_likelihood, iteration)
        beliefs = model.by_state(beliefs)
        seen = data.values[:, : model.scored_width], beliefs
        both = map(np.vstack, zip(seen, imagined, strict=True)) if imagined else seen
        sensors = reestimate_sensors(model, *both)
        chains = _reestimate_chains(model, beliefs[starts].sum(axis=0), moves, prior)
        model = replace(model.with_chains(chains), sensors=sensors)
        before = log_likelihood
    return Learned(replace(model, doubt=doubt), before, iterations)


def _imagined_readings(prior: Hmm) -> tuple[Floats, Floats]:
    """Many, of little weight each, so that chance plays little part."""
    count = max(20_000 // len(prior.states), 20)
    states, random = np.repeat(np.arange(len(prior.states)), count), np.random.default_rng(0)
    values = [sensor.sample(states, random) for sensor in prior.sensors]
    weights = np.eye(len(prior.states))[states] * PRIOR_READINGS / count
    return np.hstack([np.empty((len(states), 0)), *values]), weights


def reestimate_sensors(model: Hmm, values: Floats, beliefs: Floats) -> tuple[Sensor, ...]:
    """The sensors that best explain the values, given each step's chance of each state."""
    return tuple(
        _reestimate_sensor(sensor, values[:, column : column + sensor.width], beliefs)
        for sensor, column in model.placed
    )


def _reestimate_sensor(sensor: Sensor, values: Floats, beliefs: Floats) -> Sensor:
    seen = ~np.isnan(values).all(axis=1)
    if not seen.any():
        return sensor
    if not seen.all():
        values, beliefs = values[seen], beliefs[seen]
    return sensor.replace(**sensor.estimate(values, beliefs))


def _reestimate_chains(model: Hmm, starts: Floats, moves: Floats, prior: Hmm | None) -> list[Chain]:
    """By rule. What a rule leaves as usual is learned from all the steps that share it."""
    initial, rules = shares_from(starts, model.chain.initial), model.context.rules
    own_stay, own_next = (
        [rule.overrides.stay for rule in rules],
        [rule.overrides.next for rule in rules],
    )
    if model.chain.rates is None:
        counts = _pooled(moves, own_stay) + (PRIOR_READINGS * prior.transitions if prior else 0)
        learned = shares_from(counts, model.transitions, RAREST_MOVE)
        return [Chain(initial, transitions) for transitions in learned]
    before = np.array([chain.rates for chain in model.chains]).clip(min=0)
    time, jumps = map(np.array, zip(*map(_hidden_jumps, model.hidden_chains, moves), strict=True))
    of_phase = np.eye(len(initial))[model.state_of]
    time, jumps = of_phase.T @ time, of_phase.T @ jumps @ of_phase * (1 - np.eye(len(initial)))
    leaving = before.sum(axis=-1, keepdims=True)
    shares = np.divide(before, leaving, out=np.zeros_like(before), where=leaving > 0)
    time, left = _pooled(time, own_stay), _pooled(jumps.sum(axis=-1, keepdims=True), own_stay)
    jumps = _pooled(jumps, own_next)
    if prior:
        stays = np.array([chain.mean_stay() for chain in prior.chains])[..., None]
        stays[np.isinf(stays)] = 0
        time, left = time + PRIOR_STAYS * stays, left + PRIOR_STAYS * (stays > 0)
        jumps += PRIOR_STAYS * stays * np.array([chain.rates for chain in prior.chains]).clip(min=0)
    np.divide(left, time, out=leaving, where=time > 1e-12 * max(moves.sum(), 1.0))
    total = jumps.sum(axis=-1, keepdims=True)
    np.divide(jumps, total, out=shares, where=total > 0)
    rates = np.maximum(leaving * shares, np.minimum(before, RAREST_MOVE))
    return [
        replace(Chain.from_rates(initial, each), spreads=chain.spreads)
        for each, chain in zip(rates, model.chains, strict=True)
    ]


def _pooled(counts: Floats, is_own: list[NDArray[np.bool_]]) -> Floats:
    """Counts are by rule, then by the state that is left."""
    own = np.array([np.zeros(counts.shape[1], np.bool_), *is_own])[:, :, None]
    return np.where(own, counts, np.where(own, 0, counts).sum(axis=0))


def _hidden_jumps(chain: Chain, moves: Floats) -> tuple[Floats, Floats]:
    """The expected time in each state and the expected jumps, given where steps began and ended.

    A step may hide several jumps. One exponential of a block matrix (Van Loan's) gives both.
    """
    assert chain.rates is not None
    pull = np.divide(moves, chain.transitions, out=np.zeros_like(moves), where=moves > 0)
    block = np.block([[chain.rates.T, pull / max(pull.max(), 1.0)], [0 * pull, chain.rates.T]])
    flow = exponential(block)[: len(moves), len(moves) :] * max(pull.max(), 1.0)
    return flow.diagonal()[:, None], np.maximum(chain.rates, 0.0) * flow
