"""One of several words, or a number that falls in one of several bins."""

from itertools import pairwise
from typing import Any

import numpy as np

from streamfilter.errors import UserError, at
from streamfilter.hmm.jit import Floats
from streamfilter.hmm.parameters import Numbers, distributions, in_order
from streamfilter.hmm.sensors.base import SensorSpec
from streamfilter.hmm.sensors.discrete import Discrete
from streamfilter.hmm.values import Vocabulary, number, word


class CategoricalSpec(SensorSpec, kw_only=True, tag="categorical"):
    p: dict[str, Numbers] | list[Numbers]
    bins: list[float] = []


class Categorical(Discrete):
    Spec = CategoricalSpec

    def read(self, spec: CategoricalSpec) -> None:
        edges = np.array(spec.bins, dtype=np.float64) if spec.bins else None
        with at("p"):
            rows = in_order(spec.p, self.states)
            if any(isinstance(row, dict) == bool(spec.bins) for row in rows):
                raise UserError(
                    "give each state a mapping of category to probability or, "
                    "with `bins`, a list one longer than the edges"
                )
        if edges is None:
            spellings = {word(name): str(name) for row in rows for name in row}
            self._outcomes = Vocabulary("category", list(spellings.values()))
            self.words, self.native, self.reducers = tuple(spellings.values()), None, ("last",)
        else:
            if np.any(np.diff(edges) <= 0):
                raise UserError("the edges must increase", "bins")
            between = [f"{low:.12g} to {high:.12g}" for low, high in pairwise(edges)]
            names = [f"under {edges[0]:.12g}", *between, f"{edges[-1]:.12g} or more"]
            self._outcomes = Vocabulary("bin", names)
        table = distributions("p", rows, self.states, self._outcomes)
        self.set_table(table, self._outcomes.names, edges)

    def parse(self, value: object) -> float:
        return self._outcomes.code(value) if self.words else number(value)

    def typical(self) -> Floats:
        if self.words:
            return super().typical()
        below = self.edges[0] / 2 if self.edges[0] > 0 else self.edges[0] * 2 - 1
        return np.append(below, self.edges)[:, None]

    def parameters_of(self, table: Floats) -> dict[str, list[Any]]:
        rows = table.tolist()
        return {
            "p": [dict(zip(self.words, row, strict=True)) for row in rows] if self.words else rows
        }
