"""The shapes that a labelled fit may give to numeric sensors' noise."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from streamfilter.durations import exact_duration
from streamfilter.hmm.chain import normalised
from streamfilter.hmm.inference import Sequences
from streamfilter.hmm.jit import Floats, Ints
from streamfilter.hmm.measurement import Measurement
from streamfilter.hmm.model import Hmm
from streamfilter.hmm.sensors.base import Sensor
from streamfilter.hmm.sensors.categorical import Categorical, CategoricalSpec
from streamfilter.hmm.sensors.gaussian import Gaussian
from streamfilter.hmm.sensors.multigaussian import Multigaussian, MultigaussianSpec
from streamfilter.learning.features import HOUR, Evidence

MOST_EDGES, MOST_JOINED, MOST_SIGNALS = 24, 40, 3


class Candidate(NamedTuple):
    name: str
    model: Hmm
    # Applied to each learned sensor, with the number of labelled steps in each state.
    finish: Callable[[Sensor, Any], Sensor] = lambda sensor, counts: sensor
    is_prior: bool = False  # its parameters are more than a first guess


def candidates(blank: Hmm, data: Sequences) -> Iterator[Candidate]:
    """All have the blank model's columns, in which the Gaussian sensors come first."""
    assert data.labels is not None
    yield Candidate("independent sensors", blank, _hedged)
    numeric = [sensor for sensor in blank.sensors if isinstance(sensor, Gaussian)]
    others = blank.sensors[len(numeric) :]
    if not numeric:
        return
    yield Candidate("independent sensors, one spread for all states", blank, _pooled)
    if 1 < len(numeric) <= MOST_JOINED and not any(sensor.range for sensor in numeric):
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
        sensor.name,
        CategoricalSpec(bins=edges, p=even, hold=sensor.spec.hold, range=sensor.range),
        sensor.states,
    )


def _hedged(sensor: Sensor, counts: Floats) -> Sensor:
    return sensor.hedged(counts)


def _pooled(sensor: Sensor, counts: Floats) -> Sensor:
    shares = normalised(counts)
    if isinstance(sensor, Gaussian):
        return sensor.replace(sd=[np.sqrt(shares @ sensor.sd**2)] * len(shares))
    if isinstance(sensor, Multigaussian):
        return sensor.replace(covariance=[np.tensordot(shares, sensor.covariance, 1)] * len(shares))
    return sensor.hedged(counts)


def as_reading(sensor: Measurement) -> dict[str, Any]:
    """What receives the same values, and scores none."""
    document: dict[str, Any] = {"type": "number", "range": sensor.range}
    if sensor.words:
        listed = {"values": list(sensor.words)} if sensor.tag == "categorical" else {}
        document = {"type": sensor.tag} | listed
    document["hold"] = sensor.hold and exact_duration(sensor.hold)
    return {key: part for key, part in document.items() if part}


def with_best_signals(base: Candidate, evidence: Evidence) -> Candidate | None:
    """The few signals that say most about the label, each of another sensor, in bins."""
    labels, states = np.array(evidence.data.labels), len(base.model.states)
    found: dict[str, tuple[float, str, list[float]]] = {}
    for name, feature in evidence.features.items():
        values = evidence.column(name)
        known = (labels >= 0) & ~np.isnan(values)
        if not feature.signal or name == HOUR or not known.any():
            continue
        edges = np.unique(
            [float(f"{x:.2g}") for x in np.quantile(values[known], np.arange(1, 6) / 6)]
        )
        joint = np.full((len(edges) + 1, states), 1e-9)
        np.add.at(joint, (np.searchsorted(edges, values[known], "right"), labels[known]), 1)
        apart = np.outer(joint.sum(axis=1), joint.sum(axis=0)) / joint.sum()
        entry = float((joint * np.log(joint / apart)).sum()), name, edges.tolist()
        found[feature.source] = max(found.get(feature.source, entry), entry)
    sensors = {
        name: {"type": "categorical", "bins": e, "p": [[1 / (len(e) + 1)] * (len(e) + 1)] * states}
        for _, name, e in sorted(found.values(), reverse=True)[:MOST_SIGNALS]
    }
    if not sensors:
        return None
    document = base.model.document()
    model = evidence.model(document | {"sensors": document["sensors"] | sensors})
    return base._replace(name=f"{base.name}, and {', '.join(sensors)}", model=model)


def with_hours(base: Candidate, evidence: Evidence) -> Candidate | None:
    """A rule for the part of the day in which the states move most unlike the rest of it."""
    labels, states = np.array(evidence.data.labels), len(base.model.published)
    if HOUR not in evidence.features:
        return None
    known = np.flatnonzero((labels[1:] >= 0) & (labels[:-1] >= 0))
    counts = np.zeros((24, states, states))
    np.add.at(
        counts, (evidence.column(HOUR)[known + 1].astype(int), labels[known], labels[known + 1]), 1
    )

    def fit(hours: tuple[int, int]) -> float:
        inside = counts[slice(*hours)].sum(axis=0)
        parts = np.array([inside, counts.sum(axis=0) - inside])
        return float((parts * np.log(normalised(parts + 0.1))).sum())

    during = "{:02}:00-{:02}:00".format(*max(combinations(range(24), 2), key=fit))
    document = base.model.document()
    rule = {"during": during, "dwell": document["dwell"], "next": document["next"]}
    model = evidence.model(document | {"when": [rule]})
    return base._replace(name=f"{base.name}, and other dwells during {during}", model=model)
