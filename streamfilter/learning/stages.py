"""`fit --stages`: ordered stages inside one state, with a branch for each kind of stay."""

import logging
import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from streamfilter.data.source import Rows
from streamfilter.durations import MINUTE, SECOND, format_duration
from streamfilter.engine.settings import Settings
from streamfilter.errors import UserError, at
from streamfilter.hmm.inference import Sequences, filtered, smoothed
from streamfilter.hmm.jit import Flags, Floats, Ints
from streamfilter.hmm.model import Hmm
from streamfilter.hmm.sensors.base import Sensor, SensorSpec
from streamfilter.hmm.sensors.categorical import Categorical
from streamfilter.learning.appliance import in_loads, with_finer_bins
from streamfilter.learning.branches import estimated, learn_branch
from streamfilter.learning.episodes import decoded, kinds_by_length, stretches
from streamfilter.learning.phases import with_loose_phases
from streamfilter.learning.staged_model import StagedModel
from streamfilter.learning.surroundings import NEAR, surroundings_of
from streamfilter.learning.time_left import FOLDS, Countdown, Errors, scored_steps, timer
from streamfilter.offline.explain_context import span
from streamfilter.offline.steps import Steps, arrange

log = logging.getLogger(__name__)

MOST_IN_A_BRANCH, MOST_IN_ALL, MOST_FALSE = 160, 400, 10
ROUND_STEPS = (10, 20, 30, 60, 90, 120, 150, 180, 300, 600, 900, 1800, 3600)  # seconds
_UNLEARNED = SensorSpec.__struct_fields__
MOST_TRIED = 100  # stays of each fold
LONGEST_FALSE_START = 5 * MINUTE  # so long may one stray reading hold, from a plug


def with_stages(
    start: Hmm, state: int, settings: Settings, rows: Rows, *, is_load: bool
) -> tuple[Hmm, Sequences, Errors | None]:
    """Also returns the data in the new model's steps and, with enough stays, its errors."""
    name = start.published.names[state]
    if len(start.published) == 1 or any(len(sensor.parameters()) == 0 for sensor in start.sensors):
        raise UserError("needs a model with another state, and with sensors that can be learned")
    steps = arrange(start, settings, rows, for_learning=True)
    is_inside = (in_loads if is_load else decoded)(start, steps.sequences, state)
    ratio = _steps_in_one(start, _stays(is_inside, steps.sequences, name), settings)
    coarse = replace(start, step=start.step * ratio)
    others = start.by_group(smoothed(start, steps.sequences).beliefs)
    others[:, state] = -1
    labels = np.where(is_inside, state, others.argmax(axis=1))
    labelled = rows._replace(labels=labels[_lasting_steps(steps)])
    data = arrange(coarse, settings, labelled, for_learning=True, quiet=True).sequences
    stays = _stays(np.array(data.labels) == state, data, name)
    learn = partial(_learned, coarse, ratio, state, data)
    errors = _held_out_errors(learn, data, stays, state) if len(stays) >= FOLDS else None
    return learn(stays, logging.INFO), data._replace(labels=None), errors


def without_stages(model: Hmm, state: str | None) -> Hmm:
    """As it was before that state had any, but reading its sensors as it does now."""
    if not (state and model.staged_from and f"before {state}" in model.states):
        return model
    log.info("START has stages already, so beginning with the model under its `staged_from`")
    with at("staged_from"):
        earlier = Hmm.from_document(model.staged_from)
        if added := model.channels.keys() - earlier.channels.keys():
            raise UserError(f"lacks {min(added)!r}, which the model now has; add it here too")
        specs = {sensor.name: sensor.spec for sensor in model.sensors}
        sensors = tuple(
            sensor.replace(**{key: getattr(specs[sensor.name], key) for key in _UNLEARNED})
            if sensor.name in specs
            else sensor
            for sensor in earlier.sensors
        )
        kept = replace(earlier, sensors=sensors).with_only(
            [n for n in earlier.channels if n in model.channels]
        )
    return without_stages(kept, state)


def _lasting_steps(steps: Steps) -> Ints:
    """For each row, a step like the silence after it. Its own may show the reading before."""
    own = np.arange(len(steps.sequences.values))[steps.of_row]
    return own + ~np.isin(own + 1, np.append(own, steps.sequences.bounds))


def _learned(start: Hmm, ratio: int, state: int, data: Sequences, stays: Ints, tell: int) -> Hmm:
    """`tell` is the level at which it logs."""
    episodes = [data.values[first:stop] for first, stop in stays]
    sensors = [_refined(s, np.vstack(episodes)[:, c], data.values[:, c]) for s, c in start.placed]
    lengths, learned = np.diff(stays)[:, 0], []
    kinds = kinds_by_length(lengths)
    for kind in kinds:
        usual, limit = np.median(lengths[kind]), min(MOST_IN_A_BRANCH, 2 * lengths[kind].min())
        count = int(min(usual * min(MOST_IN_ALL / _total(lengths, kinds), 1), limit)) or 1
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


def _total(lengths: Ints, kinds: list[Ints]) -> float:
    return float(sum(np.median(lengths[kind]) for kind in kinds))


def _stays(is_inside: Flags, data: Sequences, name: str) -> Ints:
    stays = stretches(is_inside, data.bounds)
    stays = stays[np.diff(stays)[:, 0] > 1]
    if not len(stays):
        raise UserError(f"the data has no stay in {name!r} from its beginning to its end")
    return stays


def _steps_in_one(start: Hmm, stays: Ints, settings: Settings) -> int:
    """A stage lasts about a step, which makes the chain as good as a timer. So steps may join."""
    if not start.step:
        return 1
    lengths = np.diff(stays)[:, 0]
    kinds = kinds_by_length(lengths)
    needed = max(
        np.median(lengths[kinds[-1]]) / MOST_IN_A_BRANCH, _total(lengths, kinds) / MOST_IN_ALL
    )
    if any(channel.sensor.reduce == "count" for channel in start.channels.values()):
        needed = 1
    round_ones = (np.array(ROUND_STEPS) * SECOND / start.step).round(6)
    ratios = [int(r) for r in (1, *round_ones) if r >= needed and r % 1 == 0] or [int(needed) + 1]
    # Each horizon that is a duration must stay a whole number of steps.
    horizons = [start.steps_in(text) for text in settings.horizons if not text.isdigit()]
    near = [*(r for r in ratios if r < 2 * ratios[0]), *range(ratios[0], ratios[0] // 2, -1)]
    ratio = next((r for r in near if not any(steps % r for steps in horizons)), 0)
    if not ratio:
        step = format_duration(ratios[0] * start.step)
        raise UserError(f"needs a step of {step}; make each horizon of `predict` a multiple of it")
    if ratio > 1:
        log.info("the step is now %s", format_duration(ratio * start.step))
    return ratio


def _refined(sensor: Sensor, inside: Floats, everywhere: Floats) -> Sensor:
    has_bins = isinstance(sensor, Categorical) and not sensor.words
    return with_finer_bins(sensor, inside, everywhere) if has_bins else sensor  # type: ignore[arg-type]
