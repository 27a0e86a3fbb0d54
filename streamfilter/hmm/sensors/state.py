"""The state itself, seen directly."""

from typing import Any

import numpy as np

from streamfilter.hmm.jit import Floats
from streamfilter.hmm.sensors.base import SensorSpec
from streamfilter.hmm.sensors.discrete import Discrete


class StateSpec(SensorSpec, kw_only=True, tag="state"):
    pass


class State(Discrete):
    Spec = StateSpec
    reducers = ("last",)
    native = None

    def read(self, spec: StateSpec) -> None:
        self.words = tuple(self.states.published.names)
        self.set_table(np.eye(len(self.words))[self.states.group_of], list(self.words))

    def parse(self, value: object) -> float:
        return self.states.published.code(value)

    def parameters_of(self, table: Floats) -> dict[str, list[Any]]:
        return {}

    def tells_nothing(self) -> bool:
        return False

    def describe(self, state: int) -> str:
        return "its name"

    def certainties(self) -> list[str]:
        return []
