"""What a stage's sensors show. It has few steps of its own, so it learns from others' too."""

from collections.abc import Sequence

import msgspec
import numpy as np

from streamfilter.hmm.baum_welch import reestimate_sensors
from streamfilter.hmm.chain import Chain, normalised
from streamfilter.hmm.jit import Flags, Floats, Ints
from streamfilter.hmm.model import Hmm
from streamfilter.hmm.sensors.base import Sensor
from streamfilter.hmm.sensors.categorical import Categorical
from streamfilter.hmm.sensors.discrete import Discrete
from streamfilter.hmm.states import States

TRUST = 167  # a stage gives each bin or word at least half a reading in so many
NEXT_STAGE, NEXT_BIN = 0.1, 0.08  # how much of a reading counts there too
# So many steps are borrowed from the stages within about REACH, and so many from all.
NEARBY, ANYWHERE, REACH = 1.0, 0.4, 5
NEVER, RULED_OUT, USUAL, MOST_TUMBLING = 1e-5, 0.01, 0.02, 0.75  # shares of a state's steps


def with_states(sensor: Sensor, states: States, sources: Sequence[int] | Ints) -> Sensor:
    """Each new state starts with the parameters of one of the old."""
    rows = {key: [old[i] for i in sources] for key, old in sensor.parameters().items()}
    return type(sensor)(sensor.name, msgspec.structs.replace(sensor.spec, **rows), states)


def estimated(sensors: tuple[Sensor, ...], values: Floats, weights: Floats) -> tuple[Sensor, ...]:
    sensors = reestimate_sensors(_without_moves(sensors), values, shared(weights))
    return tuple(sensor.hedged(np.full(weights.shape[1], float(TRUST))) for sensor in sensors)


def log_likelihoods(sensors: tuple[Sensor, ...], values: Floats) -> Floats:
    """Of each reading, as if it had all its weight."""
    most = max(sensor.weight for sensor in sensors)
    return _without_moves(sensors).log_likelihoods(values) / min(most, 1)


def _without_moves(sensors: tuple[Sensor, ...]) -> Hmm:
    states = sensors[0].states
    return Hmm(states, Chain(np.eye(len(states))[0], np.eye(len(states))), sensors)


def shared(weights: Floats) -> Floats:
    """From each step's chance of each stage, how much it counts for each."""
    stages = np.arange(weights.shape[1])
    nearby = weights @ np.exp(-abs(stages[:, None] - stages) / REACH) + 1e-300
    borrowed: Floats = NEARBY * nearby / nearby.sum(axis=0) + ANYWHERE / len(weights)
    return blurred(weights, NEXT_STAGE) + borrowed


def blurred(weights: Floats, share: float) -> Floats:
    """Each column gets that share of its neighbours."""
    wider = weights.copy()
    wider[:, 1:] += share * weights[:, :-1]
    wider[:, :-1] += share * weights[:, 1:]
    return wider


def with_soft_edges(sensor: Sensor, is_stage: Flags) -> Sensor:
    """A level that kept to one bin in a few stays may be just over its edge in the next."""
    if not isinstance(sensor, Categorical) or sensor.words:
        return sensor
    soft = normalised(blurred(sensor.table, NEXT_BIN))
    return sensor.with_table(np.where(is_stage[:, None], soft, sensor.table))


def with_patient_aftermath(sensor: Sensor, aftermath: int, rest: int, working: Ints) -> Sensor:
    """A tumble in every step must be no more like a new stay than one now and then is."""
    if not isinstance(sensor, Categorical):
        return sensor
    table = sensor.table.copy()
    after, inside = table[aftermath], table[working].max(axis=0)
    is_tumble = (after > USUAL) & (inside > after) & (table[rest] < USUAL * inside)
    if not is_tumble.any():
        return sensor
    raised = inside * is_tumble / max(inside[is_tumble].sum() / MOST_TUMBLING, 1)
    table[aftermath] = raised + normalised(after * ~is_tumble) * (1 - raised.sum())
    return sensor.with_table(table)


def with_faint_false_starts(sensor: Sensor, false: Ints, outside: Ints) -> Sensor:
    """What no state outside a stay can show, such as heating, ends the doubt at once."""
    if not isinstance(sensor, Discrete):
        return sensor
    table, most = sensor.table.copy(), sensor.table[outside].max(axis=0)
    table[false] = normalised(np.where(most < NEVER, most, table[false]))
    return sensor.with_table(table)


def still_ruled_out(sensor: Sensor, is_stage: Flags, share: float) -> Sensor:
    """Where a step has only a share of a report's weight, what cannot be is still known at once."""
    if not isinstance(sensor, Discrete) or share == 1:
        return sensor
    is_ruled_out = (sensor.table < RULED_OUT) & (sensor.table > 0) & ~is_stage[:, None]
    table = np.where(is_ruled_out, (sensor.table ** (1 / share)).clip(1e-300), sensor.table)
    return sensor.with_table(normalised(table))
