"""A number with normal noise."""

from typing import Any

import numpy as np

from streamfilter.hmm.forward import FEW_STATES
from streamfilter.hmm.jit import Floats, Ints, kernel
from streamfilter.hmm.parameters import Numbers, per_state, spread
from streamfilter.hmm.sensors.base import Sensor, SensorSpec
from streamfilter.hmm.sensors.moments import deviation, moments


class GaussianSpec(SensorSpec, kw_only=True, tag="gaussian"):
    mean: Numbers
    sd: Numbers


class Gaussian(Sensor):
    Spec = GaussianSpec

    def read(self, spec: GaussianSpec) -> None:
        self.mean = per_state("mean", spec.mean, self.states)
        self.sd = spread("sd", spec.sd, self.states)
        peak = -self.weight * np.log(self.sd * np.sqrt(2 * np.pi))
        self._terms = np.array([self.mean, self.weight / (2 * self.sd**2), peak])

    def parameters(self) -> dict[str, list[Any]]:
        return {"mean": self.mean.tolist(), "sd": self.sd.tolist()}

    def add_log_likelihood(self, values: Floats, column: int, scores: Floats) -> None:
        _add(values, column, self._terms, scores)

    def sample(self, states: Ints, random: np.random.Generator) -> Floats:
        return random.normal(self.mean[states], self.sd[states])[:, None]

    def estimate(self, values: Floats, beliefs: Floats) -> dict[str, Any]:
        total, mean, squares = moments(values[:, 0], beliefs, self.mean)
        return {"mean": mean, "sd": deviation(squares, total, self.sd, values)}

    def describe(self, state: int) -> str:
        return f"{self.mean[state]:.4g} ± {self.sd[state]:.3g}"

    def typical(self) -> Floats:
        return self.mean[:, None]


@kernel
def _add(values: Floats, column: int, terms: Floats, scores: Floats) -> None:
    mean, sharpness, peak = terms[0], terms[1], terms[2]
    if len(mean) < FEW_STATES:
        for start in range(0, len(values), 256):
            rows, block = values[start : start + 256], scores[start : start + 256]
            for state in range(len(mean)):
                centre, sharp, top = mean[state], sharpness[state], peak[state]
                for t in range(len(rows)):
                    score = top - sharp * (rows[t, column] - centre) ** 2
                    block[t, state] += score if score == score else 0.0
        return
    for t in range(len(values)):
        value = values[t, column]
        if value == value:
            for state in range(len(mean)):
                scores[t, state] += peak[state] - sharpness[state] * (value - mean[state]) ** 2
