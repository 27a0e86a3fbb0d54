"""`fit --normal`: an alarm without labels, where each entity's first steps show what is normal."""

import logging
from collections.abc import Collection
from itertools import count, pairwise
from typing import Any

import numpy as np

from streamfilter.durations import exact_duration
from streamfilter.errors import UserError
from streamfilter.hmm.inference import Sequences
from streamfilter.hmm.jit import Floats
from streamfilter.hmm.model import Hmm
from streamfilter.hmm.values import word

log = logging.getLogger(__name__)

WIDE = 8  # an abnormal reading's spread, against a normal one's
NORMAL_STAY, ABNORMAL_STAY = 10.0, 0.5  # as shares of the steps that show what is normal
SMOOTHING = 3  # steps


def numeric_readings(blank: Hmm, values: Floats) -> dict[str, Any]:
    """The blank model's sensors that are numbers, and that vary in these values, as readings."""
    readings = {}
    for name, channel in blank.channels.items():
        column = values[:, channel.evidence]
        if channel.sensor.words or len(np.unique(column[~np.isnan(column)])) < 2:
            why = "has no value yet" if np.isnan(column).all() else "does not vary"
            why = "is no number" if channel.sensor.words else why
            log.info("leaving out %r, which %s", name, why)
        else:
            hold = channel.sensor.hold
            readings[name] = {"type": "number"} | ({"hold": exact_duration(hold)} if hold else {})
    if not readings:
        raise UserError("has no column of numbers that vary")
    return readings


def signal_name(reading: str, kind: str, taken: Collection[str]) -> str:
    """`oil level`, unless a reading has that name."""
    names = (f"{reading} {kind}" + "'" * primes for primes in count())
    return next(name for name in names if word(name) not in map(word, taken))


def step_of(blank: Hmm) -> dict[str, str]:
    return {"step": exact_duration(blank.step)} if blank.step else {}


def normal_model(blank: Hmm, data: Sequences, first: int) -> Hmm:
    """Each abnormal state has one reading that strays. It learns from the first steps alone."""
    starts = [
        data.values[a : min(a + first, b)] for a, b in pairwise(data.bounds) if b - a >= first
    ]
    if not starts:
        longest = np.diff(data.bounds).max()
        raise UserError(f"no entity has that many steps; the most is {longest:,}", "--normal")
    readings = numeric_readings(blank, np.vstack([each - np.fmin.reduce(each) for each in starts]))
    abnormal = [f"odd {name}" for name in readings]
    over = exact_duration(SMOOTHING * blank.step) if blank.step else SMOOTHING
    signals: dict[str, Any] = {}
    sensors = {}
    for name, state in zip(readings, abnormal, strict=True):
        level, rise = (signal_name(name, kind, readings) for kind in ("level", "rise"))
        columns = [start[:, blank.columns[name]] for start in starts]
        columns = [column[~np.isnan(column)] for column in columns]
        signals[level] = {"average": name, "over": over}
        signals[rise] = {"baseline": level, "first": first, "scaled": True}
        signals[rise]["least_sd"] = _resolution(columns) / 2  # so that one notch is no alarm
        scale = _usual_scale(columns, first)
        sensors[rise] = {
            "type": "student",
            "weight": 1 / (2 * SMOOTHING),
            "mean": {"normal": 0, "abnormal": 0},
            "scale": {"normal": scale, "abnormal": scale, state: scale * WIDE},
            "df": 8,
        }
    onset, recovery = 1 / (NORMAL_STAY * first), min(1 / (ABNORMAL_STAY * first), 0.2)
    transitions = {"normal": {"normal": 1 - onset, "abnormal": onset}}
    transitions |= {state: {state: 1 - recovery, "normal": recovery} for state in abnormal}
    document = {
        "states": ["normal", *abnormal],
        "groups": {"abnormal": abnormal},
        "initial": {"normal": 1},
        "transitions": transitions,
        "readings": readings,
        "signals": signals,
        "sensors": sensors,
    }
    return Hmm.from_document(document | step_of(blank))


def _resolution(starts: list[Floats]) -> float:
    return float(min(np.diff(np.unique(start)).min(initial=np.inf) for start in starts))


def _usual_scale(starts: list[Floats], first: int) -> float:
    """In a reading's own first standard deviations. One that drifts will go further than it has."""
    memories = [1 - np.diff(x).var() / (2 * x.var()) for x in starts if len(x) > 2 and x.std()]
    memory = np.clip(np.quantile(memories or [0.0], 0.75), 0, 0.999)
    return float(np.sqrt((1 + memory) / (1 - memory) * (1 + 2 * SMOOTHING / first)))
