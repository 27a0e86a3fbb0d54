"""Baum-Welch. Where steps are labelled, it reduces to counting."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streamfilter.hmm.chain import Chain, exponential
from streamfilter.hmm.inference import Sequences, smoothed
from streamfilter.hmm.jit import Floats
from streamfilter.hmm.model import Hmm
from streamfilter.hmm.parameters import shares_from
from streamfilter.hmm.sensors.base import Sensor

TOLERANCE = 1e-7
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
) -> Learned:
    """Iterate that often, or until the log-likelihood moves by less than `tolerance` a step."""
    moves = np.zeros_like(model.chain.transitions)
    starts = data.bounds[:-1][np.diff(data.bounds) > 0]
    before = -np.inf
    for iteration in range(iterations):
        beliefs, log_likelihood, _ = smoothed(model, data, moves)
        progress(iteration, log_likelihood)
        if abs(log_likelihood - before) < tolerance * len(data.values):
            return Learned(model, log_likelihood, iteration)
        chain = _reestimate_chain(model.chain, beliefs[starts].sum(axis=0), moves)
        model = replace(model, chain=chain, sensors=reestimate_sensors(model, data.values, beliefs))
        before = log_likelihood
    return Learned(model, before, iterations)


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


def _reestimate_chain(chain: Chain, starts: Floats, moves: Floats) -> Chain:
    initial = shares_from(starts, chain.initial)
    if chain.rates is None:
        return Chain(initial, shares_from(moves, chain.transitions, RAREST_MOVE))
    # A step may hide several jumps. One exponential of a block matrix (Van Loan's) gives the
    # expected time in each state and the expected jumps, given where steps began and ended.
    states, scale = len(initial), max(moves.sum(), 1.0)
    pull = np.divide(moves, chain.transitions, out=np.zeros_like(moves), where=moves > 0)
    block = np.block([[chain.rates.T, pull / max(pull.max(), 1.0)], [0 * pull, chain.rates.T]])
    flow = exponential(block)[:states, states:] * max(pull.max(), 1.0)
    time = flow.diagonal()[:, None]
    rates = np.divide(chain.rates * flow, time, out=chain.rates.copy(), where=time > 1e-12 * scale)
    return Chain.from_rates(initial, np.maximum(rates, np.minimum(chain.rates, RAREST_MOVE)))
