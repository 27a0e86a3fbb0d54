"""A first model from data alone: its sensors' types, and seeded guesses at its states."""

import logging
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from streamfilter.data.cells import Notation, convert_each
from streamfilter.data.source import EVENT_COLUMN, TIME_NAMES, Options
from streamfilter.data.tables import Table
from streamfilter.durations import format_duration, parse_duration
from streamfilter.errors import UserError
from streamfilter.hmm.baum_welch import reestimate_sensors
from streamfilter.hmm.chain import normalised
from streamfilter.hmm.inference import Sequences
from streamfilter.hmm.jit import Floats, Ints
from streamfilter.hmm.measurement import TRUTH
from streamfilter.hmm.model import Hmm
from streamfilter.hmm.values import MISSING_WORDS, BadValue, number, word

log = logging.getLogger(__name__)

MAX_CATEGORIES = 50
GAP = 10  # times longer than all but a twentieth of the silences
_SAMPLE = 50_000


class Survey:
    """What one column holds."""

    def __init__(self) -> None:
        self.words: dict[str, str] | None = {}  # to a spelling; None once there are too many
        self.sample: list[Any] = []

    def add(self, cells: Any) -> None:
        cells = cells.tolist() if isinstance(cells, np.ndarray) else cells
        if len(self.sample) < _SAMPLE:
            self.sample += [cell for cell in cells if cell != ""]
        if self.words is None:
            return
        for text in dict.fromkeys(map(str, cells)):
            if word(text) not in MISSING_WORDS:
                self.words.setdefault(word(text), text.strip())
            if len(self.words) > MAX_CATEGORIES:
                self.words = None
                return


def blank_model(
    table: Table, options: Options, count: int | None, chosen: list[str] | None, step: str | None
) -> Hmm:
    """A model of the right shape whose states are all alike."""
    label = table.require(options.label) if options.label else None
    roles = {
        label,
        table.find(options.entity or "entity"),
        options.time and table.find(options.time),
    }
    roles |= {EVENT_COLUMN, table.find("label"), *map(table.find, TIME_NAMES)}
    columns = [table.require(name) for name in chosen or ()] or [
        name for name in table.names if name and name not in roles
    ]
    surveys = {name: Survey() for name in (*columns, *filter(None, [label]))}
    for chunk in table.chunks():
        for name, survey in surveys.items():
            survey.add(chunk.column(name))
    notation = Notation(options.decimal)
    notation.learn(survey.sample for survey in surveys.values())

    states = (
        _states(surveys[label], count) if label else [f"state{i + 1}" for i in range(count or 1)]
    )
    sensors = {}
    for name in columns:
        if sensor := _sensor(surveys[name], notation, len(states), is_chosen=bool(chosen)):
            short = name.partition(".")[2] if table.is_history else name
            sensors[name if not short or short in sensors else short] = sensor
        elif chosen:
            raise UserError(f"the column {name!r} holds neither numbers nor a few words")
        else:
            log.info("leaving out the column %r, which does not look like a sensor", name)
    if not sensors and not label:
        raise UserError("has no column that looks like a sensor; name them with --sensors")
    sensors = dict(sorted(sensors.items(), key=lambda item: item[1]["type"] != "gaussian"))
    log.info("using the columns %s; choose others with --sensors", ", ".join(sensors) or "(none)")
    document: dict[str, Any] = {"states": states, "sensors": sensors}
    if step:
        stay = format_duration(20 * parse_duration(step)) if len(states) > 1 else "forever"
        return Hmm.from_document(document | {"step": step, "dwell": [stay] * len(states)})
    sticky = normalised(np.eye(len(states)) * 9 * len(states) + 1)
    return Hmm.from_document(document | {"transitions": sticky})


def _states(labels: Survey, count: int | None) -> list[str]:
    if not labels.words:
        raise UserError(
            f"the labels must name 1 to {MAX_CATEGORIES} states; or list them in --model"
        )
    states = [
        key if key[-1].isdigit() and not key[0].isalpha() else text
        for key, text in sorted(labels.words.items())
    ]
    return states + [f"state{i + 1}" for i in range(len(states), count or 0)]


def _sensor(
    survey: Survey, notation: Notation, states: int, *, is_chosen: bool
) -> dict[str, Any] | None:
    words = survey.words
    if words is not None and not words:
        return None
    if words and words.keys() <= TRUTH.keys():
        return {"type": "boolean", "p": [0.5] * states}

    def parse(cell: Any) -> float:
        try:
            return number(notation.plain(cell))
        except BadValue:
            return math.inf if any(map(str.isalpha, str(cell))) or ":" in str(cell) else 0.0

    numbers = convert_each(parse, survey.sample)
    numbers = numbers[~np.isnan(numbers)]
    if np.isinf(numbers).sum() >= len(numbers) / 2:  # a stray word among numbers is an error later
        is_name = not words or (len(words) == len(numbers) > 5 and not is_chosen)
        shares = [dict.fromkeys(words.values(), 1 / len(words))] * states if words else []
        return None if is_name else {"type": "categorical", "p": shares}
    numbers = numbers[np.isfinite(numbers)]
    changes = np.diff(numbers) if len(numbers) > 1 else np.zeros(1)
    if (changes == 1).mean() > 0.9 and len(numbers) > 5 and not is_chosen:  # it counts rows
        return None
    mean = float(numbers.mean())
    # Poisson noise has the variance of its mean. Whole watts and degrees have far more or less.
    is_count = (numbers >= 0).all() and (numbers % 1 == 0).all()
    if is_count and 0.5 * mean < (changes**2).mean() / 2 < 4 * mean:
        return {"type": "poisson", "rate": [mean] * states}
    return {
        "type": "gaussian",
        "mean": [mean] * states,
        "sd": [float(numbers.std()) or 1.0] * states,
    }


def with_holds(model: Hmm, entities: Ints, stamps: Floats, values: Floats) -> Hmm:
    """Hold each sensor for twice the longest silence that it keeps, other than gaps in the data."""
    order, sensors = np.lexsort((stamps, entities)), []
    for sensor, column in model.placed:
        spoke = order[np.isfinite(values[order, column])]
        silences = np.diff(stamps[spoke])[np.diff(entities[spoke]) == 0]
        if len(silences):
            silences = silences[silences <= GAP * max(np.quantile(silences, 0.95), model.step)]
        hold = 2 * max(silences.max(initial=0), model.step)
        sensors.append(sensor.replace(hold=format_duration(hold, digits=2)))
    return replace(model, sensors=tuple(sensors))


def first_guesses(blank: Hmm, data: Sequences, count: int, seed: int) -> Iterator[Hmm]:
    """Each comes from clustering the steps, alone or averaged with their neighbours."""
    random, states = np.random.default_rng(seed), len(blank.states)
    views = [_features(blank, data.values, by_rank=by_rank) for by_rank in (False, True)]
    for attempt in range(count):
        features = views[attempt % 2]  # by rank, small levels are as far apart as large ones
        window = np.ones(min((1, 3, 9)[attempt % 3], len(features)))
        blurred = np.column_stack(
            [np.convolve(f, window / len(window), "same") for f in features.T]
        )
        beliefs = np.eye(states)[_cluster(blurred, states, random)] + 0.001
        yield replace(blank, sensors=reestimate_sensors(blank, data.values, normalised(beliefs)))


def _features(model: Hmm, values: Floats, *, by_rank: bool) -> Floats:
    columns = []
    for sensor, column in model.placed:
        readings = values[:, column]
        seen = readings[~np.isnan(readings)]
        if sensor.words:
            columns += [(readings == code) * 1.0 for code in range(len(sensor.words))]
        elif len(seen) and by_rank:
            ranks = np.searchsorted(np.sort(seen), readings) / len(seen)
            columns.append(np.where(np.isnan(readings), 0, 3.5 * (ranks - 0.5)))
        elif len(seen):
            columns.append(np.nan_to_num((readings - seen.mean()) / (seen.std() or 1)))
    return np.column_stack([np.zeros(len(values)), *columns])


def _cluster(points: Floats, count: int, random: np.random.Generator) -> Ints:
    """k-means, from centres picked far apart."""
    centres, distances = np.empty((count, points.shape[1])), np.full(len(points), 1e100)
    for i in range(count):
        centres[i] = points[random.choice(len(points), p=normalised(distances + 1e-12))]
        distances = np.minimum(distances, ((points - centres[i]) ** 2).sum(axis=1))
    for _ in range(5):
        nearest: Ints = ((centres**2).sum(axis=1) - 2 * points @ centres.T).argmin(axis=1)
        for i in np.unique(nearest):
            centres[i] = points[nearest == i].mean(axis=0)
    return nearest
