"""A count."""

import math
from typing import Annotated, Any

import msgspec
import numpy as np

from streamfilter.errors import quoted
from streamfilter.hmm.chain import log
from streamfilter.hmm.jit import Floats, Ints, kernel
from streamfilter.hmm.parameters import RAREST, Numbers, per_state
from streamfilter.hmm.sensors.base import Sensor, SensorSpec
from streamfilter.hmm.sensors.moments import moments
from streamfilter.hmm.values import BadValue, number


class PoissonSpec(SensorSpec, kw_only=True, tag="poisson"):
    rate: Numbers


class Poisson(Sensor):
    Spec = PoissonSpec
    native = Annotated[int, msgspec.Meta(ge=0, le=2**53)]

    def read(self, spec: PoissonSpec) -> None:
        self.rate = per_state("rate", spec.rate, self.states, least=0)
        self._log_rate = log(self.rate)

    def parse(self, value: object) -> float:
        count = number(value)
        if count < 0 or count % 1 > 0:
            raise BadValue(f"{quoted(value)} is not a count")
        return count

    def parameters(self) -> dict[str, list[Any]]:
        return {"rate": self.rate.tolist()}

    def add_log_likelihood(self, values: Floats, column: int, scores: Floats) -> None:
        _add(values, column, self.rate, self._log_rate, self.weight, scores)

    def sample(self, states: Ints, random: np.random.Generator) -> Floats:
        return random.poisson(self.rate[states]).astype(np.float64)[:, None]

    def estimate(self, values: Floats, beliefs: Floats) -> dict[str, Any]:
        _, mean, _ = moments(values[:, 0], beliefs, self.rate)
        return {"rate": np.where(self.rate > 0, np.maximum(mean, RAREST), 0.0)}

    def describe(self, state: int) -> str:
        return f"{self.rate[state]:.4g} a step"

    def typical(self) -> Floats:
        return np.round(self.rate)[:, None]

    def certainties(self) -> list[str]:
        return [
            f"a count above 0 in {self.states.names[i]}" for i in np.flatnonzero(self.rate == 0)
        ]


@kernel
def _add(
    values: Floats, column: int, rate: Floats, log_rate: Floats, weight: float, scores: Floats
) -> None:
    for t in range(len(values)):
        count = values[t, column]
        if count == count:
            orderings = math.lgamma(count + 1)
            for state in range(len(rate)):
                events = count * log_rate[state] if count > 0 else 0.0
                scores[t, state] += weight * (events - rate[state] - orderings)
