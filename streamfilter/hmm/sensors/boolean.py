"""True or false."""

from typing import Any

import numpy as np

from streamfilter.errors import UserError, quoted
from streamfilter.hmm.jit import Floats
from streamfilter.hmm.parameters import Numbers, check_probability, per_state, percent
from streamfilter.hmm.sensors.base import SensorSpec
from streamfilter.hmm.sensors.discrete import Discrete
from streamfilter.hmm.values import MISSING, MISSING_WORDS, BadValue, number, word

TRUTH = dict.fromkeys(("true", "on", "yes", "1"), 1.0) | dict.fromkeys(
    ("false", "off", "no", "0"), 0.0
)


class BooleanSpec(SensorSpec, kw_only=True, tag="boolean"):
    p: Numbers
    true_values: list[str] = []
    false_values: list[str] = []


class Boolean(Discrete):
    Spec = BooleanSpec
    reducers = ("any", "last", "min", "max", "changed")
    words = ("false", "true")

    def read(self, spec: BooleanSpec) -> None:
        p = per_state("p", spec.p, self.states)
        for state, chance in zip(self.states.names, p, strict=True):
            check_probability(chance, "p", state)
        self.set_table(np.column_stack([1 - p, p]), list(self.words))
        true = dict.fromkeys(map(word, spec.true_values), 1.0)
        false = dict.fromkeys(map(word, spec.false_values), 0.0)
        if both := true.keys() & false.keys():
            raise UserError(f"{min(both)!r} is in true_values too", "false_values")
        self._meanings = dict.fromkeys(MISSING_WORDS, MISSING) | TRUTH | true | false
        self.native = bool if (self.parse(True), self.parse(False)) == (1, 0) else None

    def parse(self, value: object) -> float:
        meaning = MISSING if value is None else self._meanings.get(word(value))
        if meaning is not None:
            return meaning
        if self.reduce == "changed":  # a counter or a dial changes too
            return number(value)
        raise BadValue(f"{quoted(value)} is neither true nor false")

    def show(self, values: Floats) -> Any:
        if values[0] not in (0, 1):
            return float(values[0])
        if self.native:
            return bool(values[0])
        return next(text for text, meaning in self._meanings.items() if meaning == values[0])

    def parameters_of(self, table: Floats) -> dict[str, list[Any]]:
        return {"p": table[:, 1].tolist()}

    def describe(self, state: int) -> str:
        return f"true {percent(self.table[state, 1])} of the time"
