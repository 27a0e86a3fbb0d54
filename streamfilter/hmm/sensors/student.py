"""A number with outliers: Student's t."""

import math
from typing import Any

import numpy as np

from streamfilter.errors import UserError
from streamfilter.hmm.jit import Floats, Ints, kernel
from streamfilter.hmm.parameters import Numbers, per_state, spread
from streamfilter.hmm.sensors.base import Sensor, SensorSpec
from streamfilter.hmm.sensors.moments import deviation, moments


class StudentSpec(SensorSpec, kw_only=True, tag="student"):
    mean: Numbers
    scale: Numbers
    df: float = 4.0


class Student(Sensor):
    Spec = StudentSpec

    def read(self, spec: StudentSpec) -> None:
        self.mean = per_state("mean", spec.mean, self.states)
        self.scale = spread("scale", spec.scale, self.states)
        self.df = df = float(spec.df)
        if not 0.1 <= df <= 1e6:
            raise UserError("must be between 0.1 and 1,000,000", "df")
        width = self.scale * math.sqrt(df)
        peak = math.lgamma((df + 1) / 2) - math.lgamma(df / 2) - np.log(width * math.sqrt(math.pi))
        self._terms = np.array([self.mean, width, self.weight * peak])

    def parameters(self) -> dict[str, list[Any]]:
        return {"mean": self.mean.tolist(), "scale": self.scale.tolist()}

    def add_log_likelihood(self, values: Floats, column: int, scores: Floats) -> None:
        _add(values, column, self._terms, self.weight * (self.df + 1) / 2, scores)

    def sample(self, states: Ints, random: np.random.Generator) -> Floats:
        noise = random.standard_t(self.df, len(states))
        return (self.mean[states] + self.scale[states] * noise)[:, None]

    def estimate(self, values: Floats, beliefs: Floats) -> dict[str, Any]:
        trust = (self.df + 1) / (self.df + ((values - self.mean) / self.scale) ** 2)
        total, mean, squares = moments(values[:, 0], beliefs * trust, self.mean)
        # Dividing by the trusted total has the same fixed point as plain EM, and gets there sooner.
        return {"mean": mean, "scale": deviation(squares, total, self.scale, values)}

    def describe(self, state: int) -> str:
        return f"{self.mean[state]:.4g} ± {self.scale[state]:.3g}, with outliers"

    def typical(self) -> Floats:
        return self.mean[:, None]


@kernel
def _add(values: Floats, column: int, terms: Floats, power: float, scores: Floats) -> None:
    mean, width, peak = terms[0], terms[1], terms[2]
    for t in range(len(values)):
        value = values[t, column]
        if value == value:
            for state in range(len(mean)):
                distance = (value - mean[state]) / width[state]
                scores[t, state] += peak[state] - power * math.log1p(distance * distance)
