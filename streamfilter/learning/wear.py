"""`fit --wear`: stages of wear, from entities that each ran until they failed."""

import logging
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from streamfilter.engine.settings import LEVELS
from streamfilter.errors import UserError
from streamfilter.hmm.chain import Chain, normalised
from streamfilter.hmm.inference import Sequences, filter_scores
from streamfilter.hmm.jit import Floats
from streamfilter.hmm.model import Hmm
from streamfilter.hmm.sensors.base import Sensor
from streamfilter.hmm.sensors.moments import narrowest
from streamfilter.hmm.states import States
from streamfilter.learning import branches
from streamfilter.learning.baselines import numeric_readings, signal_name, step_of
from streamfilter.learning.stage_sensors import blurred, with_states
from streamfilter.learning.time_left import FOLDS, Countdown, Errors, scored_steps, timer
from streamfilter.offline.explain_context import span

log = logging.getLogger(__name__)


class Layout(NamedTuple):
    """The more stages a branch has, the more it goes by the time that has passed."""

    stages: int  # at most, in a branch
    pace: float  # at most, in stages a step
    curve: float  # under 1, the last stages are the shortest, for wear that speeds up
    lives: int  # at least, in a branch
    branches: int  # at most


LAYOUTS = (Layout(40, 0.5, 0.6, 15, 3), Layout(100, 0.7, 1, 10, 4))
ENOUGH_TO_COMPARE = 30  # lives; with fewer, luck often favours the second
WEIGHTS = (1, 0.6, 0.35, 0.2, 0.1, 0.05, 0.02)
USUAL_WEIGHT = 0.2  # with too few entities to choose one
MARGIN = 3  # times the range of the data
FALSE_ALARM = 1e-6  # the chance, in each step, that a failure turns out to be none


def wear_model(blank: Hmm, data: Sequences) -> Hmm:
    """Of the right shape: one sensor of how far each reading is from where it began."""
    lengths = np.diff(data.bounds)
    if len(lengths) < 2 or lengths.min() < 2:
        raise UserError("needs at least two entities, each with two rows or more; see --entity")
    readings = numeric_readings(blank, data.values)
    for name, reading in readings.items():
        reading["range"] = _believable(data.values[:, blank.columns[name]])
    first = int(np.clip(np.median(lengths) * 0.15, 1, max(lengths.min() // 3, 1)))
    signals = {
        signal_name(name, "rise", readings): {"baseline": name, "first": first} for name in readings
    }
    size = len(readings)
    sensor = {"type": "multigaussian", "of": list(signals), "mean": [[0] * size]}
    document: dict[str, Any] = {
        "states": ["working"],
        "transitions": [[1]],
        "readings": readings,
        "signals": signals,
        "sensors": {"wear": sensor | {"covariance": [np.eye(size)]}},
    }
    return Hmm.from_document(document | step_of(blank))


def _believable(values: Floats) -> list[float]:
    """A value far beyond all that was seen, in life or at failure, is a faulty sensor's."""
    low, high = np.nanmin(values), np.nanmax(values)
    margin = MARGIN * (high - low)
    return [
        round(float(end), 2 - int(np.log10(margin) // 1)) for end in (low - margin, high + margin)
    ]


def learn_wear(shape: Hmm, data: Sequences) -> tuple[Hmm, Errors | None]:
    lives = [data.values[start:stop] for start, stop in pairwise(data.bounds)]
    layout, weight, errors = LAYOUTS[0], USUAL_WEIGHT, None
    if len(lives) >= FOLDS:
        layout, weight, errors = _best(shape, lives)
    model = _learned(shape, lives, layout)
    usual = span(shape, float(np.median(np.diff(data.bounds))))
    log.info("%d stages, from %d lives of about %s", model.size - 1, len(lives), usual)
    return replace(model, sensors=(model.sensors[0].replace(weight=weight),)), errors


def _best(shape: Hmm, lives: list[Floats]) -> tuple[Layout, float, Errors]:
    """By the error of `until`'s three levels, on lives left out. Near the end it counts more."""
    lengths, levels = np.array(list(map(len, lives))), np.array(LEVELS)[:, None]
    layouts = LAYOUTS if len(lives) >= ENOUGH_TO_COMPARE else LAYOUTS[:1]
    (losses, misses), timers = np.zeros((2, len(layouts), len(WEIGHTS))), 0.0
    for fold in range(FOLDS):
        others, own = np.flatnonzero(np.arange(len(lives)) % FOLDS != fold), lengths[fold::FOLDS]
        data = Sequences(np.vstack(lives[fold::FOLDS]), np.append(0, own.cumsum()))
        positions, gone, left = scored_steps(own)
        timers += abs(timer(lengths[others], gone) - left).mean()
        for i, layout in enumerate(layouts):
            model = _learned(shape, [lives[life] for life in others], layout)
            scores = model.log_likelihoods(data.values)
            countdown = Countdown(model, model.group_of == 1)
            for j, weight in enumerate(WEIGHTS):
                beliefs = filter_scores(model, data, scores * weight).beliefs[positions]
                said = countdown.steps_left(beliefs)
                errors = np.sqrt(left - 1) - np.sqrt(said)  # the last row is the failure
                losses[i, j] += np.maximum(levels * errors, (levels - 1) * errors).mean()
                misses[i, j] += abs(left - 1 - said[1]).mean()
        log.info(
            "testing it on entities that it has not learned from: round %d of %d", fold + 1, FOLDS
        )
    i, j = divmod(int(losses.argmin()), len(WEIGHTS))
    return LAYOUTS[i], WEIGHTS[j], Errors(misses[i, j] / FOLDS, timers / FOLDS)


def _learned(shape: Hmm, lives: list[Floats], layout: Layout) -> Hmm:
    """Entities that wear slowly and fast get a branch each."""
    kinds = np.array_split(
        np.argsort(list(map(len, lives))),
        np.clip(len(lives) // layout.lives, 1, layout.branches),
    )
    learned = []
    for kind in kinds:
        episodes = [lives[i][:-1] for i in kind]  # the last row is the failure
        count = min(layout.stages, int(min(map(len, episodes)) * layout.pace) or 1)
        guesses = [
            ((1 - np.linspace(1, 0, len(each)) ** layout.curve) * (count - 0.5)).astype(int)
            for each in episodes
        ]
        learned.append(branches.learn_branch(shape.sensors, episodes, guesses, _estimate))
    names = branches.stage_names("working", learned)
    states = States([*names, "failed"], {"working": names})
    inner, endings, firsts = branches.joined(learned)
    moves = np.block([[inner, endings[:, None]], [np.zeros(len(inner)), 1]])
    initial = np.zeros(len(states))
    initial[firsts] = normalised(np.array([len(kind) for kind in kinds], np.float64))
    moves[-1] = (1 - FALSE_ALARM) * moves[-1] + FALSE_ALARM * initial
    last_rows = np.array([life[-1] for life in lives])
    weights = [branch.weights for branch in learned] + [np.ones((len(lives), 1))]
    values = np.vstack([*(branch.values for branch in learned), last_rows])
    sensor = with_states(shape.sensors[0], states, [0] * len(states))
    sensors = _pooled(sensor, values, branches.side_by_side(weights))
    return Hmm(states, Chain(initial, moves), sensors, shape.step, shape.context)


def _estimate(sensors: tuple[Sensor, ...], values: Floats, weights: Floats) -> tuple[Sensor, ...]:
    return _pooled(sensors[0], values, blurred(weights, 0.1))


def _pooled(sensor: Sensor, values: Floats, weights: Floats) -> tuple[Sensor, ...]:
    """A mean for each stage, and one covariance for all. A missing number counts as usual."""
    values = values[:, : sensor.width]
    is_seen, known = ~np.isnan(values), np.nan_to_num(values)
    overall = known.sum(axis=0) / np.maximum(is_seen.sum(axis=0), 1)
    means = (weights.T @ known + 1e-6 * overall) / (weights.T @ is_seen + 1e-6)
    errors = (known - normalised(weights + 1e-300) @ means) * is_seen
    covariance = errors.T @ errors / len(errors)
    floors = np.array([narrowest(column) ** 2 for column in known.T])
    covariance += np.diag(covariance.diagonal() * 10 * sensor.width / len(errors) + floors)
    return (sensor.replace(mean=means, covariance=[covariance] * len(means)),)
