"""The signals that a labelled fit may choose from, and models made of some of them."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from streamfilter.durations import DAY, exact_duration
from streamfilter.hmm.inference import NO_RULES, Sequences
from streamfilter.hmm.jit import Floats
from streamfilter.hmm.model import Hmm

TRENDS, SPREAD, SHARES = (4, 16, 64, 256), 8, (4, 32)  # in steps
LEAST_DAYS = 2  # in which the hour can be told from the passing of time
MOST_SOURCES = 60
HOUR = "hour of day"


class Feature(NamedTuple):
    source: str  # empty for the hour
    signal: dict[str, Any] | None = None  # None for the sensor's own value
    is_level: bool = False  # and so may drift between seasons


def features_of(blank: Hmm, steps: int) -> dict[str, Feature]:
    def over(count: int) -> str:
        return exact_duration(count * blank.step) if blank.step else str(count)

    found = {}
    for name, channel in blank.channels.items():
        found[name] = Feature(name, is_level=not channel.sensor.words)
        signals: dict[str, dict[str, Any]] = {}
        if not channel.sensor.words:
            signals = {f"trend {over(n)}": {"trend": name, "over": over(n)} for n in TRENDS}
            signals["spread"] = {"spread": name, "over": over(SPREAD)}
        elif channel.sensor.tag == "boolean":
            signals = {f"share {over(n)}": {"average": name, "over": over(n)} for n in SHARES}
            signals |= {"since": {"since": name}} if blank.step else {}
        if len(blank.channels) <= MOST_SOURCES:
            found |= {f"{name} {key}": Feature(name, each) for key, each in signals.items()}
    if steps * blank.step >= LEAST_DAYS * DAY:
        found[HOUR] = Feature("", {"clock": "hour"})
    return found | {name: found[name]._replace(signal=None) for name in blank.channels}


@dataclass(frozen=True)
class Evidence:
    """Every feature in every step, from which any model's data can be picked."""

    features: dict[str, Feature]
    timezone: str
    columns: dict[str, int]
    data: Sequences

    def column(self, name: str) -> Floats:
        return self.data.values[:, self.columns[name]]

    def model(self, document: dict[str, Any]) -> Hmm:
        return with_signals(document, self.features, self.timezone)

    def for_model(self, model: Hmm) -> Sequences:
        """Its only rule, if it has one, is of whole hours."""
        names = sorted(model.columns, key=model.columns.__getitem__)
        values = self.data.values.take([self.columns[name] for name in names], axis=1)
        rules = NO_RULES
        if model.context.rules:
            (ranges,) = model.context.rules[0].tests.values()
            times = self.column(HOUR) * DAY / 24
            rules = np.sum([(low <= times) & (times <= high) for low, high in ranges], axis=0)
        return self.data._replace(values=values, rules=rules)


def with_signals(
    document: dict[str, Any], features: dict[str, Feature], timezone: str, *, every: bool = False
) -> Hmm:
    """The model, with the signals that its sensors need."""
    sensors = document["sensors"]
    used = {name for key, sensor in sensors.items() for name in sensor.get("of", [key])}
    signals = {n: f.signal for n, f in features.items() if f.signal and (every or n in used)}
    zone = {"timezone": timezone} if HOUR in signals or document.get("when") else {}
    return Hmm.from_document(document | {"signals": signals} | zone)
