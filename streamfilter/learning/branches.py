"""Chains of stages, learned from episodes: stretches that each run from a beginning to an end."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from streamfilter.hmm.chain import Chain, normalised
from streamfilter.hmm.inference import Sequences, smoothed
from streamfilter.hmm.jit import Floats, Ints
from streamfilter.hmm.model import Hmm
from streamfilter.hmm.sensors.base import Sensor
from streamfilter.hmm.states import States
from streamfilter.learning.stage_sensors import log_likelihoods, with_states

ITERATIONS = 8
# The chances of staying in a stage, going to the next, and skipping one or two.
STILL, STEADY, LOOSE = np.array([[1, 0, 0, 0], [0, 1, 0, 0], [0.33, 0.4, 0.21, 0.06]])
LOOSE_VARIANCE = LOOSE @ (np.arange(len(LOOSE)) - 1) ** 2
USUAL_SPREAD = 0.04  # of a length; it counts as one episode
USUAL_VISITS = 2

# From the episodes' evidence, and each step's chance of each stage.
Estimator = Callable[[tuple[Sensor, ...], Floats, Floats], tuple[Sensor, ...]]


class Branch(NamedTuple):
    moves: Floats  # from each stage to each, and last to the end
    values: Floats  # of its episodes, end to end
    weights: Floats  # how much each of those steps counts for each stage
    scores: Floats  # and its log-likelihood in each
    episodes: int


def learn_branch(
    sensors: Sequence[Sensor],
    episodes: list[Floats],
    guesses: list[Ints],
    estimate: Estimator,
    takes: int = 1,
) -> Branch:
    """By Baum-Welch, from a guess at each step's stage. Every episode must reach the end.

    Each may be given several times in a row, as so many `takes` that together count once.
    """
    count = max(int(guess.max()) for guess in guesses) + 1
    names = [str(stage) for stage in range(count)]
    states = States([*names, "end"], {"inside": names})
    staged = tuple(with_states(sensor, states, [0] * (count + 1)) for sensor in sensors)
    blank = np.full((1, episodes[0].shape[1]), np.nan)
    values = np.vstack([part for episode in episodes for part in (episode, blank)])
    stages = np.concatenate([[*guess, count] for guess in guesses])
    is_inside, bounds = stages < count, np.cumsum([0, *(len(each) + 1 for each in episodes)])
    data = Sequences(values, bounds, np.where(is_inside, 0, 1))
    lengths = (np.diff(bounds) - 1).reshape(-1, takes).mean(axis=1)
    usual, beliefs = _usual_moves(lengths, count), np.eye(count + 1)[stages]
    moves = (beliefs[:-1].T @ beliefs[1:])[None]
    for _ in range(ITERATIONS):
        staged = estimate(staged, values[is_inside], beliefs[is_inside] / takes)
        chain = Chain(np.eye(count + 1)[0], _moves_from(moves[0] / takes, usual))
        beliefs = smoothed(Hmm(states, chain, staged), data, moves).beliefs
    learned = _moves_from(moves[0] / takes, usual)[:-1]
    scores = log_likelihoods(staged, values[is_inside])[:, :-1]
    return Branch(learned, values[is_inside], beliefs[is_inside, :-1] / takes, scores, len(lengths))


def _usual_moves(lengths: Floats, count: int) -> Floats:
    """Those that would give the episodes' lengths their mean and spread, if all stages had them."""
    mean = lengths.mean()
    variance = lengths.var() + (USUAL_SPREAD * mean) ** 2 / len(lengths)
    pace = min(count / mean, 1)
    looseness = np.clip((variance * pace / mean - (1 - pace)) / LOOSE_VARIANCE, 0.01, 1)
    moving = looseness * LOOSE + (1 - looseness) * STEADY
    return np.asarray(pace * moving + (1 - pace) * STILL)


def _moves_from(counts: Floats, usual: Floats) -> Floats:
    """A stage that few episodes have shown moves as stages usually do."""
    size = len(counts)
    origins = np.arange(size - 1)[:, None]
    targets = origins + np.arange(len(usual))
    seen = counts[origins, np.minimum(targets, size - 1)]
    is_possible = targets < size
    shares = normalised((seen + USUAL_VISITS * usual) * is_possible)
    moves = np.eye(size)
    moves[:-1] = 0
    moves[np.nonzero(is_possible)[0], targets[is_possible]] = shares[is_possible]
    return moves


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
