"""Several numbers whose noise is correlated."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamfilter.errors import UserError
from streamfilter.hmm.jit import Floats, Ints, kernel
from streamfilter.hmm.parameters import Rows, per_state
from streamfilter.hmm.sensors.base import Sensor, SensorSpec
from streamfilter.hmm.sensors.moments import NO_DATA, narrowest


class MultigaussianSpec(SensorSpec, kw_only=True, tag="multigaussian"):
    of: list[str]
    mean: Rows
    covariance: dict[str, list[list[float]]] | list[list[list[float]]]


class Whitening(NamedTuple):
    """By state, for the numbers that were present in the last row."""

    factors: Floats
    means: Floats
    peaks: Floats
    present: Floats  # 1 or 0 for each number
    row: Floats


class Multigaussian(Sensor):
    Spec = MultigaussianSpec
    reducers = ("last", "min", "max", "mean")

    def read(self, spec: MultigaussianSpec) -> None:
        self.names, self.width = spec.of, len(spec.of)
        self.mean = per_state("mean", spec.mean, self.states)
        self.covariance = per_state("covariance", spec.covariance, self.states)
        if not spec.of or self.mean.shape[1:] != (self.width,):
            raise UserError("each state needs one number for each name in `of`", "mean")
        if self.covariance.shape[1:] != (self.width, self.width):
            raise UserError(f"each state needs {self.width} rows of {self.width}", "covariance")
        # States in a row that share a covariance share the work on it.
        self._is_new = np.append(True, np.diff(self.covariance, axis=0).any(axis=(1, 2)))
        for state in np.flatnonzero(self._is_new):
            if not _is_covariance(self.covariance[state]):
                problem = "must be symmetric and positive definite"
                raise UserError(problem, "covariance", self.states.names[state])
        self._whitening = Whitening(
            np.zeros_like(self.covariance),
            np.zeros_like(self.mean),
            np.zeros(len(self.mean)),
            np.full(self.width, -1.0),
            np.zeros(self.width),
        )

    def parameters(self) -> dict[str, list[Any]]:
        return {"mean": self.mean.tolist(), "covariance": self.covariance.tolist()}

    def add_log_likelihood(self, values: Floats, column: int, scores: Floats) -> None:
        _add(
            values,
            column,
            self.mean,
            self.covariance,
            self._is_new,
            self.weight,
            self._whitening,
            scores,
        )

    def sample(self, states: Ints, random: np.random.Generator) -> Floats:
        noise = random.standard_normal((len(states), self.width, 1))
        return np.asarray(
            self.mean[states] + (np.linalg.cholesky(self.covariance)[states] @ noise)[:, :, 0]
        )

    def estimate(self, values: Floats, beliefs: Floats) -> dict[str, Any]:
        mean, covariance = self.mean.copy(), self.covariance.copy()
        columns = [column[~np.isnan(column)] for column in values.T]
        floor = np.diag([narrowest(column) ** 2 if len(column) else 0.0 for column in columns])
        groups = list(_patterns(values))
        for state, weights in enumerate(beliefs.T):
            if (total := weights.sum()) <= NO_DATA:
                continue
            # A missing number is replaced by its expectation, and its uncertainty is added back.
            offsets, doubt = values - mean[state], np.zeros_like(floor)
            matrix = covariance[state]
            for seen, rows in groups:
                slope = np.linalg.solve(matrix[np.ix_(seen, seen)], matrix[seen])
                offsets[rows] = offsets[np.ix_(rows, seen)] @ slope
                doubt += weights[rows].sum() * (matrix - matrix[:, seen] @ slope)
            shift = weights @ offsets / total
            offsets -= shift
            mean[state] += shift
            covariance[state] = _widened(((offsets.T * weights) @ offsets + doubt) / total, floor)
        return {"mean": mean, "covariance": covariance}

    def describe(self, state: int) -> str:
        parts = zip(self.names, self.mean[state], self.covariance[state].diagonal(), strict=True)
        return ", ".join(f"{name} {mean:.4g} ± {square**0.5:.3g}" for name, mean, square in parts)

    def typical(self) -> Floats:
        return self.mean


def _is_covariance(matrix: Floats) -> bool:
    if np.any(matrix.diagonal() < 1e-100):
        return False
    sd = np.sqrt(matrix.diagonal())
    correlation = matrix / np.outer(sd, sd)
    symmetric = np.allclose(correlation, correlation.T, atol=1e-5)
    return symmetric and bool(np.linalg.eigvalsh(correlation)[0] > 1e-12)


def _widened(covariance: Floats, floor: Floats) -> Floats:
    """Keep it positive definite, even after rounding, when columns are constant or collinear."""
    variances = np.maximum(covariance.diagonal() * (1 + 1e-4), floor.diagonal())
    return (covariance + covariance.T) / 2 + np.diag(variances - covariance.diagonal())


def _patterns(values: Floats) -> Iterator[tuple[NDArray[np.bool_], Ints]]:
    """The incomplete rows, grouped by which of their numbers are present."""
    incomplete = np.flatnonzero(np.isnan(values).any(axis=1))
    patterns, which = np.unique(~np.isnan(values[incomplete]), axis=0, return_inverse=True)
    for index, seen in enumerate(patterns):
        yield seen, incomplete[which == index]


@kernel
def _add(
    values: Floats,
    column: int,
    mean: Floats,
    covariance: Floats,
    is_new: NDArray[np.bool_],
    weight: float,
    work: Whitening,
    scores: Floats,
) -> None:
    for t in range(len(values)):
        row, same_gaps = values[t, column : column + mean.shape[1]], True
        for i in range(len(row)):
            same_gaps &= work.present[i] == (row[i] == row[i])
            work.present[i] = row[i] == row[i]
        owner = 0
        for state in range(len(mean)):
            owner = state if is_new[state] else owner
            factor = work.factors[owner]
            if not same_gaps:
                if is_new[state]:
                    _factorise(covariance[state], row, factor)
                _whiten(factor, mean[state], mean[0], row, work.means[state])
                work.peaks[state] = 0.0
                for i in range(len(row)):
                    if row[i] == row[i]:
                        work.peaks[state] -= math.log(factor[i, i] * math.sqrt(2 * math.pi))
            if is_new[state]:
                _whiten(factor, row, mean[0], row, work.row)
            squares = 0.0
            for i in range(len(row)):
                squares += (work.row[i] - work.means[state, i]) ** 2
            scores[t, state] += weight * (work.peaks[state] - squares / 2)


@kernel
def _whiten(factor: Floats, point: Floats, origin: Floats, row: Floats, whitened: Floats) -> None:
    """In the numbers that the row has. An origin near the data keeps the precision."""
    for i in range(len(row)):
        whitened[i] = 0.0
        if row[i] == row[i]:
            rest = point[i] - origin[i]
            for j in range(i):
                rest -= factor[i, j] * whitened[j]
            whitened[i] = rest / factor[i, i]


@kernel
def _factorise(covariance: Floats, row: Floats, factor: Floats) -> None:
    """Cholesky's factor of the covariance of the numbers that are present."""
    for i in range(len(row)):
        for j in range(i + 1):
            rest = covariance[i, j]
            for k in range(j):
                rest -= factor[i, k] * factor[j, k]
            if math.isnan(row[i]) or math.isnan(row[j]):
                factor[i, j] = 0.0
            else:
                factor[i, j] = math.sqrt(rest) if i == j else rest / factor[j, j]
