"""What sensors with a finite set of values share."""

from abc import abstractmethod
from typing import Any, Self

import numpy as np

from streamfilter.hmm.chain import log, normalised
from streamfilter.hmm.edges import count_up_to
from streamfilter.hmm.jit import Floats, Ints, kernel
from streamfilter.hmm.parameters import percent, shares_from
from streamfilter.hmm.sensors.base import Sensor, draw


class Discrete(Sensor):
    def set_table(self, table: Floats, outcomes: list[str], edges: Floats | None = None) -> None:
        """`table` is states by outcomes. Values are outcomes' positions, or lie between edges."""
        self.table, self.outcomes = table, outcomes
        self.edges: Floats = np.arange(0.5, len(outcomes) - 1) if edges is None else edges
        self._scores = np.ascontiguousarray(self.weight * log(table).T)

    def add_log_likelihood(self, values: Floats, column: int, scores: Floats) -> None:
        _add(values, column, self.edges, self._scores, scores)

    def sample(self, states: Ints, random: np.random.Generator) -> Floats:
        return self.typical()[draw(self.table[states], random)]

    @abstractmethod
    def parameters_of(self, table: Floats) -> dict[str, list[Any]]: ...

    def parameters(self) -> dict[str, list[Any]]:
        return self.parameters_of(self.table)

    def estimate(self, values: Floats, beliefs: Floats) -> dict[str, Any]:
        outcomes = np.searchsorted(self.edges, values[:, 0], side="right")
        counts = np.zeros(self._scores.shape)
        _tally(outcomes, beliefs, counts)
        return self.parameters_of(shares_from(counts.T, self.table))

    def with_table(self, table: Floats) -> Self:
        return self.replace(**self.parameters_of(table))

    def hedged(self, steps: Floats) -> Self:
        """With at least half a reading of each possible value, given each state's steps."""
        least = np.divide(0.5, steps, out=np.zeros_like(steps), where=steps >= 1)[:, None]
        table = np.where(self.table > 0, np.maximum(self.table, least), 0.0)
        return self.with_table(normalised(table))

    def describe(self, state: int) -> str:
        shares = self.table[state]
        return ", ".join(
            f"{self.outcomes[i]} {percent(shares[i])}" for i in np.argsort(-shares)[:4]
        )

    def thresholds(self) -> Floats:
        return self.edges

    def name_of(self, values: Floats) -> str:
        return self.outcomes[int(np.searchsorted(self.edges, values[0], side="right"))]

    def certainties(self) -> list[str]:
        return [
            f"{self.outcomes[outcome]} in {self.states.names[state]}"
            for state, outcome in np.argwhere(self.table == 0)
        ]


@kernel
def _add(values: Floats, column: int, edges: Floats, table: Floats, scores: Floats) -> None:
    for t in range(len(values)):
        value = values[t, column]
        if value == value:
            outcome = count_up_to(edges, value)
            for state in range(scores.shape[1]):
                scores[t, state] += table[outcome, state]


@kernel
def _tally(outcomes: Ints, beliefs: Floats, counts: Floats) -> None:
    for t in range(len(outcomes)):
        for state in range(beliefs.shape[1]):
            counts[outcomes[t], state] += beliefs[t, state]
