"""Groups, signals, rules and forecasts, as plainly as `reference` has the rules of time."""

import math
from dataclasses import dataclass, field
from datetime import datetime
from itertools import pairwise

import numpy as np
from scipy.linalg import expm

from tests.support.reference import Reference, Sensor, reduced

DAYS = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"]


def rates_of(dwell, successors):
    """Per second."""
    return (np.array(successors) - np.eye(len(dwell))) / np.array(dwell)[:, None]


@dataclass
class Rule:
    rates: np.ndarray
    conditions: dict = field(default_factory=dict)
    during: tuple = ()  # from and to, in minutes of the day
    days: tuple = ()

    def matches(self, evidence, local):
        minute = local.hour * 60 + local.minute + local.second / 60
        if self.during:
            start, end = self.during
            if not (start <= minute < end if start < end else not end <= minute < start):
                return False
        if self.days and DAYS[local.weekday()] not in self.days:
            return False
        return all(_fits(evidence[name], wanted) for name, wanted in self.conditions.items())


def _fits(value, wanted):
    if value is None:
        return False
    if isinstance(wanted, dict):
        return wanted.get("above", -math.inf) < value < wanted.get("below", math.inf)
    return value in wanted if isinstance(wanted, list) else value == wanted


def _average(series, over):
    level, before = series[0][1], series[0][0]
    for time, value in series[1:]:
        level += (1 - math.exp(-(time - before) / over)) * (value - level)
        before = time
    return level


def signal_value(spec, series, now, local):
    """`series` has the time and value of each step in which the source had one, up to `now`."""
    if "clock" in spec:
        return local.hour if spec["clock"] == "hour" else local.weekday()
    if "since" in spec:
        return min((now - time for time, value in series if value), default=None)
    if not series or series[-1][0] != now:
        return None
    x, values = series[-1][1], [value for _, value in series]
    if "average" in spec:
        return _average(series, spec["over"])
    if "trend" in spec:
        return x - _average(series, spec["over"])
    if "baseline" in spec:
        first = values[: spec["first"]]
        if not spec.get("scaled"):
            return x - np.mean(first)
        return (x - np.mean(first)) / np.std(first) if len(first) == spec["first"] else None
    if len(series) == 1:
        return False if "changed" in spec or "rose" in spec else None
    if "spread" in spec:
        return _average([(t, abs(b - a)) for (_, a), (t, b) in pairwise(series)], spec["over"])
    if "rate" in spec:
        is_reset = spec.get("counter") and x < values[-2]
        return None if is_reset else (x - values[-2]) / (now - series[-2][0])
    return x > values[-2] if "rose" in spec else x != values[-2]


@dataclass
class ContextReference(Reference):
    """With `step`. Readings are sensors that say nothing, and `scores` has those of signals."""

    rates: np.ndarray = None
    signals: dict = field(default_factory=dict)
    scores: dict = field(default_factory=dict)
    rules: list = field(default_factory=list)
    groups: np.ndarray = None  # states by published states
    zone: object = None

    def steps(self, now):
        """Each step's rates into it and its evidence. The last is open."""
        first, last = self.readings[0][0], max(now or 0, self.readings[-1][0])
        self._series = {name: [] for name in (*self.sensors, *self.signals)}
        starts = np.arange(first // self.step, last // self.step + 1) * self.step
        return [
            self._step(start, self._evidence(self.readings, start, start + self.step, True))
            for start in starts
        ]

    def _step(self, start, evidence):
        local, evidence = datetime.fromtimestamp(start, self.zone), dict(evidence)
        for name, value in evidence.items():
            self._series[name] += [] if value is None else [(start, value)]
        for name, spec in self.signals.items():
            operation, source = next(iter(spec.items()))
            value = signal_value(spec, self._series.get(source), start, local)
            if operation in ("changed", "rose") and source in self.sensors and value is not None:
                raw = [(t, v) for t, v in self._of(source, self.readings) if v is not None]
                value = any(
                    (b > a if operation == "rose" else b != a) and start <= t < start + self.step
                    for (_, a), (t, b) in pairwise(raw)
                )
            evidence[name] = value
            self._series[name] += [] if value is None else [(start, value)]
        rule = next((rule for rule in self.rules if rule.matches(evidence, local)), self)
        return rule.rates, evidence

    def likelihood(self, evidence):
        scorers = {name: s.log_likelihood for name, s in self.sensors.items()} | self.scores
        known = [name for name, value in evidence.items() if value is not None and name in scorers]
        return np.exp(sum((scorers[name](evidence[name]) for name in known), 0 * self.initial))

    def belief(self, now=None):
        """In the hidden states."""
        belief = None
        for rates, evidence in self.steps(now):
            belief = self.initial if belief is None else belief @ expm(rates * self.step)
            belief = belief * self.likelihood(evidence)
            belief /= belief.sum()
        return belief

    def forecast(self, now, steps, trap=None):
        """The published belief after some steps; with `trap`, if that state were never left."""
        belief, start, held = self.belief(now), now // self.step * self.step, {}
        for name, sensor in self.sensors.items():
            last = Sensor(None, hold=sensor.hold)
            own = self._of(name, self.readings)
            held[name] = reduced(last, own, now, now + 1e-6, True) if sensor.hold else None
        for k in range(1, steps + 1):
            rates = self._step(start + k * self.step, held)[0]
            if trap is not None:
                rates = rates * (1 - self.groups[:, [trap]])
            belief = belief @ expm(rates * self.step)
        return belief @ self.groups
