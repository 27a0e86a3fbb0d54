"""`fit --stages`: ordered stages inside one state, with a branch for each kind of stay."""

import logging
import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from streamfilter.data.source import Rows
from streamfilter.durations import MINUTE
from streamfilter.engine.settings import Settings
from streamfilter.errors import UserError
from streamfilter.hmm.inference import Sequences, filtered
from streamfilter.hmm.jit import Floats, Ints
from streamfilter.hmm.model import Hmm
from streamfilter.hmm.sensors.base import Sensor
from streamfilter.hmm.sensors.categorical import Categorical
from streamfilter.learning.appliance import with_finer_bins
from streamfilter.learning.branches import estimated, learn_branch
from streamfilter.learning.episodes import kinds_by_length
from streamfilter.learning.phases import with_loose_phases
from streamfilter.learning.staged_model import StagedModel
from streamfilter.learning.stays import MOST_IN_A_BRANCH, MOST_IN_ALL, find_stays, total_length
from streamfilter.learning.surroundings import NEAR, surroundings_of
from streamfilter.learning.time_left import FOLDS, Countdown, Errors, scored_steps, timer
from streamfilter.offline.explain_context import span

log = logging.getLogger(__name__)

MOST_FALSE = 10  # steps of a false start
MOST_TRIED = 100  # stays of each fold
LONGEST_FALSE_START = 5 * MINUTE  # so long may one stray reading hold, from a plug


def with_stages(
    start: Hmm, state: int, settings: Settings, rows: Rows, *, is_load: bool
) -> tuple[Hmm, Sequences, Errors | None]:
    """Also returns the data in the new model's steps and, with enough stays, its errors."""
    if len(start.published) == 1 or any(len(sensor.parameters()) == 0 for sensor in start.sensors):
        raise UserError("needs a model with another state, and with sensors that can be learned")
    ratio, data, stays = find_stays(start, state, settings, rows, is_load=is_load)
    coarse = replace(start, step=start.step * ratio)
    learn = partial(_learned, coarse, ratio, state, data)
    errors = _held_out_errors(learn, data, stays, state) if len(stays) >= FOLDS else None
    return learn(stays, logging.INFO), data._replace(labels=None), errors


def _learned(start: Hmm, ratio: int, state: int, data: Sequences, stays: Ints, tell: int) -> Hmm:
    """`tell` is the level at which it logs."""
    episodes = [data.values[first:stop] for first, stop in stays]
    sensors = [_refined(s, np.vstack(episodes)[:, c], data.values[:, c]) for s, c in start.placed]
    lengths, learned = np.diff(stays)[:, 0], []
    kinds = kinds_by_length(lengths)
    for kind in kinds:
        usual, limit = np.median(lengths[kind]), min(MOST_IN_A_BRANCH, 2 * lengths[kind].min())
        count = int(min(usual * min(MOST_IN_ALL / total_length(lengths, kinds), 1), limit)) or 1
        guesses = [
            np.linspace(0, count - 1, length).round().astype(int) for length in lengths[kind]
        ]
        own = [episodes[i] for i in kind]
        learned.append(with_loose_phases(learn_branch(sensors, own, guesses, estimated)))
        taught_by = f"{len(kind)} stays" if len(kind) > 1 else "1 stay"
        log.log(tell, "%d stages, from %s of about %s", count, taught_by, span(start, usual))
    refined = replace(start, sensors=tuple(sensors))
    around = surroundings_of(refined, state, data, stays)
    doubts = [_doubt(refined, state, [episodes[i] for i in kind]) for kind in kinds]
    return StagedModel(refined, ratio, state, learned, around, doubts).assembled()


def _held_out_errors(
    learn: Callable[[Ints, int], Hmm], data: Sequences, stays: Ints, state: int
) -> Errors:
    """The model is not told when a stay begins, and the timer is."""
    readings, errors = data._replace(labels=None), []
    for fold in range(FOLDS):
        others, own = np.delete(stays, slice(fold, None, FOLDS), axis=0), stays[fold::FOLDS]
        model, own = learn(others, logging.DEBUG), own[:: len(own) // MOST_TRIED + 1]
        beliefs = [
            filtered(model, readings.part(max(first - NEAR, 0), stop)).beliefs[first - stop :]
            for first, stop in own
        ]
        positions, gone, left = scored_steps(np.diff(own)[:, 0])
        countdown = Countdown(model, model.group_of != state)
        _, ours, _ = countdown.steps_left(np.vstack(beliefs)[positions])
        timers = timer(np.diff(others)[:, 0], gone)
        errors.append([abs(ours - left).mean(), abs(timers - left).mean()])
        log.info("tried it on stays left out, %d of %d", fold + 1, FOLDS)
    return Errors(*np.mean(errors, axis=0))


def _doubt(start: Hmm, state: int, episodes: list[Floats]) -> int:
    """For how many steps a stay may show nothing that could not be seen outside it."""
    most, counts = min(math.ceil(LONGEST_FALSE_START / (start.step or MINUTE)), MOST_FALSE), []
    for episode in episodes:
        scores = start.log_likelihoods(episode[:most])
        is_telling = scores[:, start.group_of != state].max(axis=1) < scores.max(axis=1) - 1
        counts.append(np.append(is_telling, True).argmax())
    return int(max(counts))


def _refined(sensor: Sensor, inside: Floats, everywhere: Floats) -> Sensor:
    has_bins = isinstance(sensor, Categorical) and not sensor.words
    return with_finer_bins(sensor, inside, everywhere) if has_bins else sensor  # type: ignore[arg-type]
