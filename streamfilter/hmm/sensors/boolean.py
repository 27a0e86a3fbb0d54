"""True or false."""

from typing import Any

import numpy as np

from streamfilter.hmm.jit import Floats
from streamfilter.hmm.measurement import TrueOrFalse
from streamfilter.hmm.parameters import Numbers, check_probability, per_state, percent
from streamfilter.hmm.sensors.base import SensorSpec
from streamfilter.hmm.sensors.discrete import Discrete


class BooleanSpec(SensorSpec, kw_only=True, tag="boolean"):
    p: Numbers
    true_values: list[str] = []
    false_values: list[str] = []


class Boolean(TrueOrFalse, Discrete):
    Spec = BooleanSpec

    def read(self, spec: BooleanSpec) -> None:
        p = per_state("p", spec.p, self.states)
        for state, chance in zip(self.states.names, p, strict=True):
            check_probability(chance, "p", state)
        self.set_table(np.column_stack([1 - p, p]), list(self.words))
        super().read(spec)

    def parameters_of(self, table: Floats) -> dict[str, list[Any]]:
        return {"p": table[:, 1].tolist()}

    def describe(self, state: int) -> str:
        chance = percent(self.table[state, 1])
        return (
            f"changes in {chance} of steps"
            if self.reduce == "changed"
            else f"true {chance} of the time"
        )
