"""The shapes that a labelled fit may give to numeric sensors' noise."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from streamfilter.hmm.chain import normalised
from streamfilter.hmm.inference import Sequences
from streamfilter.hmm.jit import Floats, Ints
from streamfilter.hmm.model import Hmm
from streamfilter.hmm.sensors.base import Sensor
from streamfilter.hmm.sensors.categorical import Categorical, CategoricalSpec
from streamfilter.hmm.sensors.gaussian import Gaussian
from streamfilter.hmm.sensors.multigaussian import Multigaussian, MultigaussianSpec

MOST_EDGES = 24


class Candidate(NamedTuple):
    name: str
    model: Hmm
    # Applied to each learned sensor, with the number of labelled steps in each state.
    finish: Callable[[Sensor, Any], Sensor] = lambda sensor, counts: sensor


def candidates(blank: Hmm, data: Sequences) -> Iterator[Candidate]:
    """All have the blank model's columns, in which the Gaussian sensors come first."""
    assert data.labels is not None
    yield Candidate("independent sensors", blank)
    numeric = [sensor for sensor in blank.sensors if isinstance(sensor, Gaussian)]
    others = blank.sensors[len(numeric) :]
    if not numeric:
        return
    yield Candidate("independent sensors, one spread for all states", blank, _pooled)
    if len(numeric) > 1:
        joint = replace(blank, sensors=(_joined(numeric, blank), *others))
        yield Candidate("correlated sensors, one covariance for all states", joint, _pooled)
        yield Candidate("correlated sensors", joint)
    for name, parts in (("coarse", 2), ("fine", 8)):
        binned = (_binned(s, data.values[:, i], data.labels, parts) for i, s in enumerate(numeric))
        yield Candidate(f"{name} bins", replace(blank, sensors=(*binned, *others)), _hedged)


def _joined(numeric: list[Gaussian], blank: Hmm) -> Sensor:
    states = len(blank.states)
    spec = MultigaussianSpec(
        of=[sensor.name for sensor in numeric],
        mean=[[sensor.mean[0] for sensor in numeric]] * states,
        covariance=[np.diag([sensor.sd[0] ** 2 for sensor in numeric]).tolist()] * states,
        hold=max(numeric, key=lambda sensor: sensor.hold).spec.hold,
    )
    return Multigaussian("+".join(spec.of), spec, blank.states)


def _binned(sensor: Gaussian, values: Floats, labels: Ints, parts: int) -> Sensor:
    """Edges bound each state's usual range, and divide it into parts of equal chance."""
    known = (labels >= 0) & ~np.isnan(values)
    levels = [0.01, *np.arange(1, parts) / parts, 0.99]
    cuts = [np.quantile(values[known & (labels == state)], levels) for state in set(labels[known])]
    decimals = 2 - int(np.log10(sensor.sd[0]) // 1)  # a hundredth of the spread is fine enough
    edges = np.unique(np.round(cuts or sensor.mean, decimals))
    edges = edges[:: len(edges) // (MOST_EDGES + 1) + 1].tolist()
    even: Any = [[1 / (len(edges) + 1)] * (len(edges) + 1)] * len(sensor.states)
    return Categorical(
        sensor.name, CategoricalSpec(bins=edges, p=even, hold=sensor.spec.hold), sensor.states
    )


def _hedged(sensor: Sensor, counts: Floats) -> Sensor:
    return sensor.hedged(counts) if isinstance(sensor, Categorical) else sensor


def _pooled(sensor: Sensor, counts: Floats) -> Sensor:
    shares = normalised(counts)
    if isinstance(sensor, Gaussian):
        return sensor.replace(sd=[np.sqrt(shares @ sensor.sd**2)] * len(shares))
    if isinstance(sensor, Multigaussian):
        return sensor.replace(covariance=[np.tensordot(shares, sensor.covariance, 1)] * len(shares))
    return sensor
