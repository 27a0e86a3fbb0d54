"""A number that has several usual levels in each state."""

from typing import Any

import numpy as np

from streamfilter.errors import UserError, at
from streamfilter.hmm.chain import log, normalised
from streamfilter.hmm.jit import Floats, Ints
from streamfilter.hmm.parameters import (
    Rows,
    distributions,
    in_order,
    per_state,
    shares_from,
    spread,
)
from streamfilter.hmm.sensors.base import Sensor, SensorSpec, draw
from streamfilter.hmm.sensors.moments import deviation, moments
from streamfilter.hmm.values import Vocabulary


class MixtureSpec(SensorSpec, kw_only=True, tag="mixture"):
    share: Rows
    mean: Rows
    sd: Rows


class Mixture(Sensor):
    Spec = MixtureSpec

    def read(self, spec: MixtureSpec) -> None:
        shares, means, sds = (
            self._ragged(key, getattr(spec, key)) for key in ("share", "mean", "sd")
        )
        self.sizes = list(map(len, shares))
        for key, rows in (("mean", means), ("sd", sds)):
            if list(map(len, rows)) != self.sizes:
                raise UserError("each state needs one value for each of its shares", key)
        # States with fewer levels are padded with levels that have no share.
        levels = Vocabulary("level", [str(level) for level in range(max(self.sizes))])
        self.share = distributions("share", self._padded(shares, 0), self.states, levels)
        self.mean = per_state("mean", self._padded(means, 0), self.states)
        self.sd = spread("sd", self._padded(sds, 1), self.states)
        self._peak = log(self.share) - np.log(self.sd * np.sqrt(2 * np.pi))

    def _ragged(self, key: str, given: Rows) -> list[list[float]]:
        with at(key):
            return in_order(given, self.states)

    def _padded(self, rows: list[list[float]], filler: float) -> list[list[float]]:
        return [row + [filler] * (max(self.sizes) - len(row)) for row in rows]

    def _trimmed(self, **tables: Floats) -> dict[str, list[Any]]:
        return {
            key: [row[:size] for row, size in zip(table.tolist(), self.sizes, strict=True)]
            for key, table in tables.items()
        }

    def parameters(self) -> dict[str, list[Any]]:
        return self._trimmed(share=self.share, mean=self.mean, sd=self.sd)

    def _level_scores(self, values: Floats) -> Floats:
        """Rows by states by levels."""
        with np.errstate(over="ignore"):
            return np.asarray(self._peak - ((values[:, None, None] - self.mean) / self.sd) ** 2 / 2)

    def add_log_likelihood(self, values: Floats, column: int, scores: Floats) -> None:
        seen = ~np.isnan(values[:, column])
        levels = self._level_scores(values[seen, column])
        scores[seen] += self.weight * np.logaddexp.reduce(levels, axis=2)

    def sample(self, states: Ints, random: np.random.Generator) -> Floats:
        level = draw(self.share[states], random)
        return random.normal(self.mean[states, level], self.sd[states, level])[:, None]

    def estimate(self, values: Floats, beliefs: Floats) -> dict[str, Any]:
        levels = self._level_scores(values[:, 0])
        weights = normalised(np.exp(levels - levels.max(axis=2, keepdims=True)))
        weights = (weights * beliefs[:, :, None]).reshape(len(values), -1)
        sums = moments(values[:, 0], weights, self.mean.ravel())
        total, mean, squares = (part.reshape(self.mean.shape) for part in sums)
        sd = deviation(squares, total, self.sd, values)
        return self._trimmed(share=shares_from(total, self.share), mean=mean, sd=sd)

    def describe(self, state: int) -> str:
        levels = zip(self.mean[state], self.sd[state], self.share[state], strict=True)
        return " or ".join(f"{m:.4g} ± {sd:.3g} ({share:.0%})" for m, sd, share in levels if share)

    def typical(self) -> Floats:
        return np.take_along_axis(self.mean, self.share.argmax(axis=1)[:, None], axis=1)
