"""`fit --stages`: ordered stages inside one state, with a branch for each kind of stay."""

import logging
import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from streamfilter.durations import MINUTE
from streamfilter.errors import UserError
from streamfilter.hmm.inference import filtered
from streamfilter.hmm.jit import Floats
from streamfilter.hmm.model import Hmm
from streamfilter.hmm.sensors.base import Sensor
from streamfilter.hmm.sensors.categorical import Categorical
from streamfilter.learning.appliance import with_finer_bins
from streamfilter.learning.branches import Branch, learn_branch
from streamfilter.learning.episodes import is_typical, kinds_by_length
from streamfilter.learning.joining import MOST_IN_A_BRANCH, MOST_IN_ALL, total_length
from streamfilter.learning.phases import with_loose_phases
from streamfilter.learning.stage_sensors import estimated, log_likelihoods
from streamfilter.learning.staged_model import StagedModel
from streamfilter.learning.stays import Stays
from streamfilter.learning.surroundings import NEAR, surroundings_of
from streamfilter.learning.time_left import FOLDS, Countdown, Errors, scored_steps, timer
from streamfilter.offline.explain_context import span

log = logging.getLogger(__name__)

GLIMPSED = 0.25  # the share of what a stage shows that is from the start of a step
MOST_FALSE = 10  # steps of a false start
MOST_TRIED = 100  # stays of each fold
LONGEST_FALSE_START = 5 * MINUTE  # so long may one stray reading hold, from a plug


def with_stages(start: Hmm, state: int, stays: Stays) -> tuple[Hmm, Errors | None]:
    """Also returns, with enough stays, its errors."""
    can_learn = start.sensors and all(sensor.parameters() for sensor in start.sensors)
    if len(start.published) == 1 or not can_learn:
        raise UserError("needs a model with another state, and with sensors that can be learned")
    learn = partial(_learned, replace(start, step=start.step * stays.ratio), state)
    errors = _held_out_errors(learn, stays, state) if len(stays.spans) >= FOLDS else None
    return learn(stays, logging.INFO), errors


def _learned(start: Hmm, state: int, stays: Stays, tell: int) -> Hmm:
    """`tell` is the level at which it logs."""
    inside = np.vstack([own[0].steps for own in stays.takes])
    sensors = [_refined(s, inside[:, c], stays.data.values[:, c]) for s, c in start.placed]
    shares = [_share_of_a_report(s, stays.periods.get(s.name, 0)) for s in sensors]
    for i, share in enumerate(shares):
        if share < 1:
            sensors[i] = sensor = sensors[i].replace(weight=sensors[i].weight * share)
            log.log(
                tell, "%s reports seldom, so its weight is now %.2g", sensor.name, sensor.weight
            )
    refined = replace(start, sensors=tuple(sensors))
    lengths, learned, doubts = stays.lengths, [], []
    kinds = kinds_by_length(lengths)
    for every in kinds:
        kind = every[is_typical(lengths[every], max(stays.resolution, 1))]
        usual, limit = np.median(lengths[kind]), min(MOST_IN_A_BRANCH, 2 * lengths[kind].min())
        count = round(min(usual * min(MOST_IN_ALL / total_length(lengths, kinds), 1), limit)) or 1
        own = stays.only(kind)
        learned.append(_branch(sensors, own, count))
        doubts.append(_doubt(refined, state, own))
        taught_by = f"{len(kind)} stays" if len(kind) > 1 else "1 stay"
        log.log(tell, "%d stages, from %s of about %s", count, taught_by, span(start, usual))
        for odd in np.setdiff1d(every, kind):
            log.log(tell, "left out a stay of %s, as a mishap", span(start, lengths[odd]))
    around = surroundings_of(refined, state, stays.data, stays.spans)
    return StagedModel(refined, stays.ratio, state, learned, around, doubts).assembled(shares)


def _share_of_a_report(sensor: Sensor, period: float) -> float:
    """Of its weight, for each step: one that is held for several is still only one."""
    # Where they are few, an extreme shows also in the step in which the next comes.
    steps = period + (sensor.reduce in ("min", "max") and period > 0.75)
    return 1 / max(steps * sensor.weight, 1) if sensor.hold else 1.0


def _branch(sensors: list[Sensor], stays: Stays, count: int) -> Branch:
    episodes, glimpses = zip(*(take for own in stays.takes for take in own), strict=True)
    guesses = [np.linspace(0, count - 1, len(each)).round().astype(int) for each in episodes]
    branch = learn_branch(sensors, list(episodes), guesses, estimated, len(stays.takes[0]))
    # Most beliefs are of a step that is still open.
    return with_loose_phases(branch)._replace(
        values=np.vstack([branch.values, *glimpses]),
        weights=np.vstack([branch.weights * (1 - GLIMPSED), branch.weights * GLIMPSED]),
    )


def _held_out_errors(learn: Callable[[Stays, int], Hmm], stays: Stays, state: int) -> Errors:
    """The model is not told when a stay begins, and the timer is."""
    readings, errors = stays.data._replace(labels=None), []
    for fold in range(FOLDS):
        others = stays.only(np.flatnonzero(np.arange(len(stays.spans)) % FOLDS != fold))
        model, tried = learn(others, logging.DEBUG), np.arange(fold, len(stays.spans), FOLDS)
        own = stays.only(tried[:: len(tried) // MOST_TRIED + 1])
        beliefs = [
            filtered(model, readings.part(max(first - NEAR, 0), stop)).beliefs[first - stop :]
            for first, stop in own.spans
        ]
        steps = np.diff(own.spans)[:, 0]
        positions, gone, _ = scored_steps(steps)
        left = own.lengths.repeat(steps)[positions] - gone  # with parts of a step
        countdown = Countdown(model, model.group_of != state)
        _, ours, _ = countdown.steps_left(np.vstack(beliefs)[positions])
        timers = timer(others.lengths, gone)
        errors.append([abs(ours - left).mean(), abs(timers - left).mean()])
        log.info(
            "testing it on stays that it has not learned from: round %d of %d", fold + 1, FOLDS
        )
    return Errors(*np.mean(errors, axis=0))


def _doubt(start: Hmm, state: int, stays: Stays) -> int:
    """For how many steps a stay may show nothing that could not be seen outside it."""
    most = min(math.ceil(LONGEST_FALSE_START / (start.step or MINUTE)), MOST_FALSE)
    # One report may be a stray, and the next may be lost.
    counts = [math.ceil(2 * stays.resolution) + 1 if start.step else 0]
    for own in stays.takes:
        scores = log_likelihoods(start.sensors, own[0].steps[:most])
        is_telling = scores[:, start.group_of != state].max(axis=1) < scores.max(axis=1) - 1
        counts.append(int(np.append(is_telling, True).argmax()))
    return max(counts)


def _refined(sensor: Sensor, inside: Floats, everywhere: Floats) -> Sensor:
    has_bins = isinstance(sensor, Categorical) and not sensor.words
    return with_finer_bins(sensor, inside, everywhere) if has_bins else sensor  # type: ignore[arg-type]
