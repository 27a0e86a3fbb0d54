"""Values that are no evidence by themselves. Signals and rules use them."""

import math
from typing import Any

from streamfilter.hmm.jit import Floats
from streamfilter.hmm.measurement import Measurement, MeasurementSpec, TrueOrFalse, identity
from streamfilter.hmm.values import Vocabulary, word

MOST_SPELLINGS = 1000


class BooleanReadingSpec(MeasurementSpec, kw_only=True, tag="boolean"):
    true_values: list[str] = []
    false_values: list[str] = []


class NumberReadingSpec(MeasurementSpec, kw_only=True, tag="number"):
    pass


class CategoricalReadingSpec(MeasurementSpec, kw_only=True, tag="categorical"):
    values: list[str] = []


ReadingSpec = BooleanReadingSpec | NumberReadingSpec | CategoricalReadingSpec


class Category(Measurement):
    """One of the listed words or, where none is listed, any word."""

    reducers = ("last",)
    native = None

    def read(self, spec: CategoricalReadingSpec) -> None:
        self._listed, self.words = Vocabulary("value", spec.values), tuple(spec.values)
        self.spellings: dict[float, str] = {}  # of the words that have been met

    def parse(self, value: object) -> float:
        if self.words:
            return self._listed.code(value)
        spelling, code = word(value), identity(value)
        if len(self.spellings) < MOST_SPELLINGS and not math.isnan(code):
            self.spellings.setdefault(code, spelling.encode(errors="replace").decode()[:256])
        return code

    def show(self, values: Floats) -> Any:
        spelling = self.spellings.get(values[0], "")
        return spelling if identity(spelling) == values[0] else super().show(values)


def make_reading(name: str, spec: ReadingSpec) -> Measurement:
    if isinstance(spec, BooleanReadingSpec):
        return TrueOrFalse(name, spec)
    return (Category if isinstance(spec, CategoricalReadingSpec) else Measurement)(name, spec)
