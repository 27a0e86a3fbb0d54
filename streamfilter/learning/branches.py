"""Chains of stages, learned from episodes: stretches that each run from a beginning to an end."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from streamfilter.hmm.baum_welch import reestimate_sensors
from streamfilter.hmm.chain import Chain, normalised
from streamfilter.hmm.inference import Sequences, smoothed
from streamfilter.hmm.jit import Floats, Ints
from streamfilter.hmm.model import Hmm
from streamfilter.hmm.sensors.base import Sensor
from streamfilter.hmm.sensors.discrete import Discrete
from streamfilter.hmm.states import States

ITERATIONS = 8
TRUST = 167  # a stage gives each bin or word at least half a reading in so many
# The chances of staying in a stage, going to the next, and skipping one or two, for want of data.
LOOSE = np.array([0.33, 0.4, 0.21, 0.06])

# From the episodes' evidence, and each step's chance of each stage.
Estimator = Callable[[tuple[Sensor, ...], Floats, Floats], tuple[Sensor, ...]]


class Branch(NamedTuple):
    moves: Floats  # from each stage to each, and last to the end
    values: Floats  # of its episodes, end to end
    weights: Floats  # each of those steps' chance of each stage
    scores: Floats  # and its log-likelihood in each
    episodes: int


def with_states(sensor: Sensor, states: States, sources: Sequence[int] | Ints) -> Sensor:
    """Each new state starts with the parameters of one of the old."""
    rows = {key: [old[i] for i in sources] for key, old in sensor.parameters().items()}
    return type(sensor)(sensor.name, msgspec.structs.replace(sensor.spec, **rows), states)


def learn_branch(
    sensors: Sequence[Sensor], episodes: list[Floats], guesses: list[Ints], estimate: Estimator
) -> Branch:
    """By Baum-Welch, from a guess at each step's stage. Every episode must reach the end."""
    count = max(int(guess.max()) for guess in guesses) + 1
    names = [str(stage) for stage in range(count)]
    states = States([*names, "end"], {"inside": names})
    staged = tuple(with_states(sensor, states, [0] * (count + 1)) for sensor in sensors)
    blank = np.full((1, episodes[0].shape[1]), np.nan)
    values = np.vstack([part for episode in episodes for part in (episode, blank)])
    stages = np.concatenate([[*guess, count] for guess in guesses])
    is_inside, bounds = stages < count, np.cumsum([0, *(len(each) + 1 for each in episodes)])
    data = Sequences(values, bounds, np.where(is_inside, 0, 1))
    beliefs = np.eye(count + 1)[stages]
    moves = (beliefs[:-1].T @ beliefs[1:])[None]
    for _ in range(ITERATIONS):
        staged = estimate(staged, values[is_inside], beliefs[is_inside])
        chain = Chain(np.eye(count + 1)[0], _moves_from(moves[0], len(episodes)))
        beliefs = smoothed(Hmm(states, chain, staged), data, moves).beliefs
    learned = _moves_from(moves[0], len(episodes))[:-1]
    scores = log_likelihoods(staged, values[is_inside])[:, :-1]
    return Branch(learned, values[is_inside], beliefs[is_inside, :-1], scores, len(episodes))


def estimated(sensors: tuple[Sensor, ...], values: Floats, weights: Floats) -> tuple[Sensor, ...]:
    sensors = reestimate_sensors(_without_moves(sensors), values, shared(weights))
    return hedged(sensors, np.full(weights.shape[1], float(TRUST)))


def log_likelihoods(sensors: tuple[Sensor, ...], values: Floats) -> Floats:
    return _without_moves(sensors).log_likelihoods(values)


def _without_moves(sensors: tuple[Sensor, ...]) -> Hmm:
    states = sensors[0].states
    return Hmm(states, Chain(np.eye(len(states))[0], np.eye(len(states))), sensors)


def hedged(sensors: tuple[Sensor, ...], trust: Floats) -> tuple[Sensor, ...]:
    return tuple(s.hedged(trust) if isinstance(s, Discrete) else s for s in sensors)


def shared(weights: Floats) -> Floats:
    """A stage has few steps of its own, so it also learns from its neighbours and from all."""
    return blurred(weights, 0.3) + 0.4 / len(weights)


def _moves_from(counts: Floats, episodes: int) -> Floats:
    """A stage that few episodes have shown moves as stages usually do."""
    size = len(counts)
    origins = np.arange(size - 1)[:, None]
    targets = origins + np.arange(len(LOOSE))
    is_possible = targets < size
    seen = counts[origins, np.minimum(targets, size - 1)] * is_possible
    usual = normalised(normalised(seen.sum(axis=0)) * (episodes - 1) + LOOSE / 2)
    shares = normalised(seen + 2 * usual * is_possible)
    moves = np.eye(size)
    moves[:-1] = 0
    moves[np.nonzero(is_possible)[0], targets[is_possible]] = shares[is_possible]
    return moves


def blurred(weights: Floats, share: float) -> Floats:
    """Each stage also learns, by that share, from its neighbours' steps."""
    wider = weights.copy()
    wider[:, 1:] += share * weights[:, :-1]
    wider[:, :-1] += share * weights[:, 1:]
    return wider


def joined(branches: Sequence[Branch]) -> tuple[Floats, Floats, Ints]:
    """All their stages' moves among themselves, each one's chance of ending, and the first ones."""
    firsts = np.cumsum([0, *(len(branch.moves) for branch in branches[:-1])])
    moves = side_by_side([branch.moves[:, :-1] for branch in branches])
    return moves, np.concatenate([branch.moves[:, -1] for branch in branches]), firsts


def side_by_side(weights: Sequence[Floats]) -> Floats:
    """Tables along a diagonal."""
    table = np.zeros(np.sum([each.shape for each in weights], axis=0))
    row = column = 0
    for each in weights:
        table[row : (row := row + len(each)), column : (column := column + each.shape[1])] = each
    return table


def stage_names(name: str, branches: Sequence[Branch]) -> list[str]:
    letters = [chr(ord("a") + i) * (len(branches) > 1) for i in range(len(branches))]
    return [
        f"{name} {letter}{stage + 1}"
        for letter, branch in zip(letters, branches, strict=True)
        for stage in range(len(branch.moves))
    ]
