"""What every sensor type provides."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import msgspec
import numpy as np

from streamfilter.errors import UserError
from streamfilter.hmm.jit import Floats, Ints
from streamfilter.hmm.measurement import Measurement, MeasurementSpec
from streamfilter.hmm.states import States

MAX_WEIGHT = 1000

TYPES: dict[str, type["Sensor"]] = {}


class SensorSpec(MeasurementSpec, kw_only=True):
    weight: float = 1.0


class Sensor(Measurement, ABC):
    """Turns values into a log-likelihood for each state."""

    Spec: ClassVar[type[SensorSpec]]
    uses: Sequence[str] = ()  # others' values, which it is shown in place of any of its own

    def __init_subclass__(cls) -> None:
        if "Spec" in vars(cls):
            TYPES[str(cls.Spec.__struct_config__.tag)] = cls

    def __init__(self, name: str, spec: SensorSpec, states: States) -> None:
        self.spec, self.states, self.weight = spec, states, float(spec.weight)
        if not 0 < self.weight <= MAX_WEIGHT:
            raise UserError(f"must be above 0 and at most {MAX_WEIGHT}", "weight")
        super().__init__(name, spec)

    @abstractmethod
    def read(self, spec: Any) -> None:
        """Check the parameters and keep them as arrays."""

    @abstractmethod
    def parameters(self) -> dict[str, list[Any]]:
        """Each parameter's value for every state, as a model file holds it."""

    @abstractmethod
    def add_log_likelihood(self, values: Floats, column: int, scores: Floats) -> None:
        """Add the weighted log-likelihood of each row's value, unless it is missing."""

    @abstractmethod
    def sample(self, states: Ints, random: np.random.Generator) -> Floats:
        """One row of values for each of the given states."""

    @abstractmethod
    def estimate(self, values: Floats, beliefs: Floats) -> dict[str, Any]:
        """New parameters, from rows with a value and each row's chance of each state."""

    @abstractmethod
    def describe(self, state: int) -> str:
        """What the sensor shows in a state, in words."""

    def hedged(self, steps: Floats) -> Self:
        """With some chance for any value that so many steps of each state did not show."""
        return self

    def thresholds(self) -> Floats | None:
        """If it scores a number only by which of these it is between."""
        return None

    def thresholds_of(self, name: str) -> Floats | None:
        """The same, of one of its names or of those that it uses."""
        return self.thresholds()

    def typical(self) -> Floats:
        """A few rows of values that between them speak for each state."""
        return np.arange(len(self.words), dtype=np.float64)[:, None]

    def log_likelihoods(self, values: Floats, column: int = 0) -> Floats:
        scores = np.zeros((len(values), len(self.states)))
        self.add_log_likelihood(np.ascontiguousarray(values), column, scores)
        return scores

    def tells_nothing(self) -> bool:
        return all(row == rows[0] for rows in self.parameters().values() for row in rows)

    def name_of(self, values: Floats) -> str:
        return ", ".join(f"{value:.4g}" for value in values)

    def certainties(self) -> list[str]:
        """Values that a state can never give."""
        return []

    def replace(self, **changes: Any) -> Self:
        return type(self)(self.name, msgspec.structs.replace(self.spec, **changes), self.states)

    def document(self) -> dict[str, Any]:
        document: dict[str, Any] = msgspec.to_builtins(self.spec, enc_hook=lambda a: a.tolist())
        for key, rows in self.parameters().items():
            document[key] = self.states.mapping(rows)
        return document


def draw(probabilities: Floats, random: np.random.Generator) -> Ints:
    """One index from each row of probabilities."""
    limits = probabilities.cumsum(axis=1)
    return np.asarray((random.random((len(limits), 1)) * limits[:, -1:] >= limits).sum(axis=1))
