"""Decision trees that score several readings, sensors and signals together."""

from typing import Any

import numpy as np

from streamfilter.errors import UserError, at
from streamfilter.hmm.chain import normalised
from streamfilter.hmm.jit import Floats, Ints
from streamfilter.hmm.parameters import Numbers, prior_of
from streamfilter.hmm.sensors.base import Sensor, SensorSpec
from streamfilter.hmm.trees import read_trees, vote

HEDGE = 0.01  # the share of a vote that is left to the prior, so that no state is ruled out


class ForestSpec(SensorSpec, kw_only=True, tag="forest"):
    of: list[str]
    least: list[str] = []
    prior: Numbers | None = None
    trees: list[str]


def with_least(values: Floats, among: list[int]) -> Floats:
    """One more column for each of those: 1 where it is the least of them."""
    if not among:
        return values
    rivals = values[:, among]
    least = np.fmin.reduce(rivals, axis=1, keepdims=True)
    return np.hstack([values, np.where(np.isnan(least), np.nan, rivals == least)])


def log_ratios(chances: Floats, prior: Floats) -> Floats:
    return np.log((1 - HEDGE) * chances / prior + HEDGE)


class Forest(Sensor):
    Spec = ForestSpec
    width = 0

    def read(self, spec: ForestSpec) -> None:
        self.names, self.uses, states = [], spec.of, self.states.published
        if spec.hold or spec.reduce or spec.range or spec.missing_values:
            raise UserError("receives nothing itself, so give such keys to its readings")
        if not spec.of or not set(spec.least) <= set(spec.of):
            raise UserError("must list the forest's values, and all those of `least`", "of")
        self._least = [spec.of.index(name) for name in spec.least]
        self.prior = prior_of(spec.prior, states)
        with at("trees"):
            self._trees = read_trees(spec.trees, len(spec.of) + len(spec.least), len(states))

    def add_log_likelihood(self, values: Floats, column: int, scores: Floats) -> None:
        seen = ~np.isnan(values).all(axis=1)
        chances = np.zeros((int(seen.sum()), len(self.prior)))
        vote(self._trees, with_least(values[seen], self._least), chances)
        ratios = log_ratios(normalised(chances), self.prior)
        scores[seen] += self.weight * ratios[:, self.states.group_of]

    def thresholds_of(self, name: str) -> Floats:
        feature = self.uses.index(name)
        own = self._trees.thresholds[self._trees.features == feature]
        return np.append(own, [1e-9] * (feature in self._least))

    def parameters(self) -> dict[str, list[Any]]:
        return {}

    def sample(self, states: Ints, random: np.random.Generator) -> Floats:
        return np.empty((len(states), 0))  # trees cannot say what a state would show

    def estimate(self, values: Floats, beliefs: Floats) -> dict[str, Any]:
        return {}

    def tells_nothing(self) -> bool:
        return False

    def describe(self, state: int) -> str:
        return f"the vote of {len(self._trees.roots)} trees on {len(self.uses)} values"
