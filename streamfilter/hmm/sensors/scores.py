"""A classifier's probability for each state."""

from typing import Any

import msgspec
import numpy as np

from streamfilter.errors import quoted
from streamfilter.hmm.chain import log, normalised
from streamfilter.hmm.jit import Floats, Ints
from streamfilter.hmm.parameters import Numbers, in_order, prior_of
from streamfilter.hmm.sensors.base import Sensor, SensorSpec
from streamfilter.hmm.values import MISSING, MISSING_WORDS, BadValue, number, word


class ScoresSpec(SensorSpec, kw_only=True, tag="scores"):
    prior: Numbers | None = None


class Scores(Sensor):
    Spec = ScoresSpec
    reducers = ("last", "mean")
    native = None

    def read(self, spec: ScoresSpec) -> None:
        self.width = len(self.states.published)
        self.prior = prior_of(spec.prior, self.states.published)

    def parse(self, value: object) -> list[float]:
        if not isinstance(value, dict | list) and word(value) in MISSING_WORDS:
            return [MISSING] * self.width
        try:
            given = msgspec.json.decode(value) if isinstance(value, str) else value
            if not isinstance(given, dict | list):
                raise BadValue("it is neither a list nor a mapping")
            scores = [
                number(score) for score in in_order(given, self.states.published, default=0.0)
            ]
        except (ValueError, RecursionError) as error:
            raise BadValue(f"{quoted(value)} is not a score for each state: {error}") from None
        if not all(0 <= score <= 1 for score in scores) or not any(scores):
            raise BadValue(f"{quoted(value)} are not probabilities")
        return scores

    def show(self, values: Floats) -> Any:
        return dict(zip(self.states.published.names, values.tolist(), strict=True))

    def parameters(self) -> dict[str, list[Any]]:
        return {}

    def document(self) -> dict[str, Any]:
        return super().document() | {"prior": self.show(self.prior)}

    def add_log_likelihood(self, values: Floats, column: int, scores: Floats) -> None:
        seen = ~np.isnan(values[:, column])
        ratios = log(values[seen, column : column + self.width] / self.prior)
        scores[seen] += self.weight * ratios[:, self.states.group_of]

    def sample(self, states: Ints, random: np.random.Generator) -> Floats:
        # The scores of a classifier that is calibrated and averages to the prior.
        return normalised(
            random.gamma(self.width * self.prior + np.eye(self.width)[self.states.group_of[states]])
        )

    def estimate(self, values: Floats, beliefs: Floats) -> dict[str, Any]:
        # The prior is a fact about how the classifier was trained, not about this data.
        return {}

    def tells_nothing(self) -> bool:
        return False

    def describe(self, state: int) -> str:
        return f"a classifier's score, with prior {self.prior[self.states.group_of[state]]:.3g}"

    def typical(self) -> Floats:
        return 0.8 * np.eye(self.width) + 0.2 * self.prior
