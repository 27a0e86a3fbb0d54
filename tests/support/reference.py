"""The rules of time, written slowly and plainly. It shares no code with the product."""

import math
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
from scipy.linalg import expm
from scipy.special import logsumexp


@dataclass
class Sensor:
    log_likelihood: object  # value to an array
    reduce: str = "last"
    hold: float = 0


def from_dwell(dwell, step):
    rates = (1 - np.eye(len(dwell))) / (len(dwell) - 1) - np.eye(len(dwell))
    return expm(rates / np.array(dwell)[:, None] * step)


@dataclass
class Reference:
    """One entity. Times are in seconds, and None is a missing value."""

    initial: np.ndarray
    transitions: np.ndarray
    sensors: dict
    step: float = 0
    late: float = math.inf
    switch_at: float = 0
    switch_after: float = 0
    readings: list = field(default_factory=list)
    watermark: float = -math.inf
    gaps: list = field(default_factory=list)  # when each began, and the readings before it

    def gap(self, time):
        """Every hold that is in force ends here."""
        if any(
            reduced(
                Sensor(None, hold=sensor.hold),
                self._of(name, self.readings),
                time,
                time + 1e-6,
                True,
            )
            is not None
            for name, sensor in self.sensors.items()
            if sensor.hold
        ):
            self.gaps.append((time, len(self.readings)))

    def _of(self, name, readings):
        """A sensor's readings, with a missing value at each gap."""
        own = [(t, i, v[name]) for i, (t, v) in enumerate(readings) if name in v]
        cuts = [(t, count - 0.5, None) for t, count in self.gaps if count <= len(readings)]
        return [(t, value) for t, _, value in sorted(own + cuts, key=lambda entry: entry[:2])]

    def _is_unheard(self, time):
        """Whether a gap began before this time, with no value since."""
        valued = [t for t, v in self.readings if t < time and set(v.values()) != {None}]
        return any(valued[-1] <= began < time for began, _ in self.gaps)

    def offer(self, time, values, arrival):
        """Returns whether it counted."""
        if time > arrival + 300 or time < self.watermark:
            return False
        latest = {k: v for at, earlier in self.readings if at == time for k, v in earlier.items()}
        values = {name: v for name, v in values.items() if latest.get(name, "none yet") != v}
        if not values:
            return False
        self.watermark = max(self.watermark, min(time, arrival) - self.late)
        self.readings = sorted([*self.readings, (time, values)], key=lambda reading: reading[0])
        return True

    def at(self, now=None):
        """The step count, state, belief and surprise."""
        self.state = self.rival = None
        with np.errstate(divide="ignore"):
            prior, moves = np.log(self.initial), np.log(self.transitions)
        steps = self._timed_steps(now) if self.step else self._untimed_steps()
        for glimpses, evidence, closes_at in steps:
            for is_urgent, partial in glimpses:
                if is_urgent or self.state is None:
                    self._decide(self._update(prior, partial)[0], None)
            belief, surprise = self._update(prior, evidence)
            if closes_at is not None:
                is_blind = set(evidence.values()) == {None} and self._is_unheard(closes_at)
                self._decide(belief, closes_at, is_blind)
            prior = logsumexp(belief[:, None] + moves, axis=0)
        return len(steps), self.state, np.exp(belief), surprise

    def _untimed_steps(self):
        return [([], values, time) for time, values in self.readings]

    def _timed_steps(self, now):
        last = int(max(now or 0, self.readings[-1][0]) // self.step)
        steps = []
        for k in range(int(self.readings[0][0] // self.step), last + 1):
            start, end = k * self.step, (k + 1) * self.step
            glimpses = [
                (self._is_urgent(i), self._evidence(self.readings[: i + 1], start, end, False))
                for i, (time, _) in enumerate(self.readings)
                if start <= time < end
            ]
            evidence = self._evidence(self.readings, start, end, k < last)
            steps.append((glimpses, evidence, end if k < last else None))
        return steps

    def _is_urgent(self, i):
        for name, value in self.readings[i][1].items():
            earlier = [v[name] for _, v in self.readings[:i] if v.get(name) is not None]
            reduce = self.sensors[name].reduce
            if reduce == "any" and value:
                return True
            if reduce == "changed" and value is not None and earlier and earlier[-1] != value:
                return True
        return False

    def _evidence(self, readings, start, end, is_closed):
        return {
            name: reduced(sensor, self._of(name, readings), start, end, is_closed)
            for name, sensor in self.sensors.items()
        }

    def _update(self, prior, evidence):
        joint = prior + sum(
            self.sensors[k].log_likelihood(v) for k, v in evidence.items() if v is not None
        )
        total = logsumexp(joint)
        return (prior, None) if total == -math.inf else (joint - total, -total)

    def _decide(self, log_belief, time, is_blind=False):
        belief = np.exp(log_belief)
        leader = int(np.argmax(belief.round(12)))
        if self.state is None:
            self.state = leader
        elif leader == self.state or belief[leader] < self.switch_at:
            self.rival = self.rival if time is None else None
        else:
            rest = self.initial @ np.linalg.matrix_power(self.transitions, 2**20)
            must_hear = is_blind and not rest[leader] == rest.max() >= self.switch_at
            if time is not None and (self.rival is None or self.rival[0] != leader or must_hear):
                self.rival = leader, time
            if (0 if time is None else time - self.rival[1]) >= self.switch_after:
                self.state, self.rival = leader, None


def reduced(sensor, readings, start, end, is_closed):
    pieces = []  # each value in the step, and for how long it is in force there
    for (time, value), (until, _) in pairwise([*readings, (math.inf, None)]):
        in_force = min(until, time + sensor.hold, end) - max(time, start)
        if value is not None and (in_force > 0 or start <= time < end):
            pieces.append((value, max(in_force, 0)))
    if not pieces:
        return None
    values, durations = zip(*pieces, strict=True)
    valued = [(time, value) for time, value in readings if value is not None and time < end]
    match sensor.reduce:
        case "last":
            return values[-1]
        case "min":
            return min(values)
        case "max" | "any":
            return max(values)
        case "mean" if sensor.hold:
            return np.average(values, weights=durations) if any(durations) else values[-1]
        case "mean":
            return np.mean(values)
        case "changed":
            return any(a != b and time >= start for (_, a), (time, b) in pairwise(valued))
        case "count":
            return sum(time >= start for time, _ in valued) if is_closed else None
