"""`fit --normal`: an alarm without labels, where each entity's first steps show what is normal."""

import logging
from itertools import pairwise
from typing import Any

import numpy as np

from streamfilter.durations import exact_duration
from streamfilter.errors import UserError
from streamfilter.hmm.inference import Sequences
from streamfilter.hmm.jit import Floats
from streamfilter.hmm.model import Hmm

log = logging.getLogger(__name__)

RISE = "{} rise"
WIDE = 8  # an abnormal reading's spread, against a normal one's
NORMAL_STAY, ABNORMAL_STAY = 10.0, 0.5  # as shares of the steps that show what is normal
SMOOTHING = 3  # steps


def numeric_readings(blank: Hmm, values: Floats) -> dict[str, Any]:
    """The blank model's sensors that are numbers, and that vary in these values, as readings."""
    readings = {}
    for name, channel in blank.channels.items():
        column = values[:, channel.evidence]
        if channel.sensor.words or len(np.unique(column[~np.isnan(column)])) < 2:
            why = "is no number" if channel.sensor.words else "does not vary"
            log.info("leaving out %r, which %s", name, why)
        else:
            hold = channel.sensor.hold
            readings[name] = {"type": "number"} | ({"hold": exact_duration(hold)} if hold else {})
    if not readings:
        raise UserError("has no column of numbers that vary")
    return readings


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
    readings = numeric_readings(
        blank, np.vstack([start - np.nanmin(start, axis=0) for start in starts])
    )
    abnormal = [f"odd {name}" for name in readings]
    over = exact_duration(SMOOTHING * blank.step) if blank.step else SMOOTHING
    signals: dict[str, Any] = {}
    sensors = {}
    for name, state in zip(readings, abnormal, strict=True):
        signals[f"{name} level"] = {"average": name, "over": over}
        signals[RISE.format(name)] = {"baseline": f"{name} level", "first": first, "scaled": True}
        scale = _usual_scale([start[:, blank.columns[name]] for start in starts])
        sensors[RISE.format(name)] = {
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


def _usual_scale(starts: list[Floats]) -> float:
    """In a reading's own first standard deviations. One that drifts will go further than it has."""
    seen = (start[~np.isnan(start)] for start in starts)
    memories = [1 - np.diff(x).var() / (2 * x.var()) for x in seen if len(x) > 2 and x.std()]
    memory = np.clip(np.quantile(memories or [0.0], 0.75), 0, 0.999)
    return float(np.sqrt((1 + memory) / (1 - memory) * (1 + 2 * SMOOTHING / len(starts[0]))))
