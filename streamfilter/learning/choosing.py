"""`fit --label` without START: choosing among readable models and a forest, or blending them."""

import logging
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from streamfilter.hmm.model import Hmm
from streamfilter.learning import shapes
from streamfilter.learning.calibration import Trial, train, try_out
from streamfilter.learning.features import HOUR, Evidence
from streamfilter.learning.folds import Folds
from streamfilter.learning.growing import Grove
from streamfilter.learning.request import Request

log = logging.getLogger(__name__)

FOREST_WEIGHTS = (0.1, 0.2, 0.35, 0.5, 0.7, 1.0)
DOUBTS = (0.0, 0.003, 0.01, 0.03, 0.1, 0.3, 0.7)
BLENDS = (0.0, 0.25, 0.6)  # of the readable sensors' weights, beside a forest


class Choice(NamedTuple):
    model: Hmm
    what: str
    loss: float | None = None  # the log loss on held-out stretches; so are the rest
    constant_loss: float | None = None
    start_loss: float | None = None
    flattery: float = 1.0


def _is_better(loss: float, than: float) -> bool:
    """By enough to be worth a model that is harder to read."""
    return loss < than * 0.95 - 0.002


def choose(blank: Hmm, evidence: Evidence, request: Request) -> Choice:
    folds, plain = Folds(evidence.data), evidence.for_model(blank)
    if not folds.can_judge or not blank.sensors:
        model = train(shapes.Candidate("", blank), plain, request.iterations)
        return Choice(model, "the plainest model, as there are too few labels to try others on")

    def better(best: Trial | None, candidate: shapes.Candidate) -> Trial:
        trial = try_out(candidate, evidence.for_model(candidate.model), folds)
        log.info("%s: log loss %.4f", candidate.name, trial.loss)
        return trial if best is None or _is_better(trial.loss, best.loss) else best

    best = None
    for candidate in shapes.candidates(blank, plain):
        best = better(best, candidate)
    assert best
    for extend in (shapes.with_best_signals, shapes.with_hours):
        if extended := extend(best.candidate, evidence):
            best = better(best, extended)
    context = best.model.context
    flattery = folds.flattery(
        len(best.model.sensors) + len(context.signals) + 2 * len(context.rules)
    )
    readable = Choice(
        best.model, best.candidate.name, best.loss, folds.constant_loss, None, flattery
    )
    if request.readable:
        return readable
    grove = Grove(evidence, len(blank.published), request.seed)
    if not grove.names:
        return readable
    loss, weight, doubt, blend = min(_tries(grove, best, evidence, folds))
    log.info("a forest: log loss %.4f", loss)
    if not _is_better(loss, best.loss):
        return readable._replace(what=f"{readable.what}, as a forest did little or no better")
    sensor, importances = grove.document()
    model = _with_forest(best.model, sensor | {"weight": weight}, blend, evidence)
    foremost = ", ".join(sorted(importances, key=lambda name: -importances[name])[:4])
    what = f"a forest that leans most on {foremost}" + f", with {best.candidate.name}" * bool(blend)
    why = f"; the best readable model, which --readable gives, scored {best.loss:.3f}"
    return Choice(
        _doubting(model, doubt, grove),
        what + why,
        loss,
        folds.constant_loss,
        None,
        folds.flattery(3),
    )


def _doubting(model: Hmm, doubt: float, grove: Grove) -> Hmm:
    initial = (grove.prior / np.bincount(model.states.group_of))[model.states.group_of]
    return replace(model, doubt=doubt, chain=replace(model.chain, initial=initial))


def _tries(
    grove: Grove, readable: Trial, evidence: Evidence, folds: Folds
) -> list[tuple[float, ...]]:
    """A classifier's errors last, so its weight and the chain's doubt are chosen together."""
    scores = grove.held_out_scores(folds)[:, readable.model.group_of].copy(order="C")
    data = evidence.for_model(readable.model)
    models = {doubt: _doubting(readable.model, doubt, grove) for doubt in DOUBTS}
    return [
        (
            folds.loss(models[doubt], data, weight * scores + blend * readable.scores),
            weight,
            doubt,
            blend,
        )
        for weight, doubt, blend in product(FOREST_WEIGHTS, DOUBTS, BLENDS)
    ]


def _with_forest(readable: Hmm, forest: dict[str, Any], blend: float, evidence: Evidence) -> Hmm:
    document = readable.document()
    document.pop("timezone", None)
    if blend:
        for sensor in document["sensors"].values():
            sensor["weight"] = sensor.get("weight", 1) * blend
    else:
        used = {evidence.features[name].source for name in forest["of"] if name != HOUR}
        readings = {
            n: shapes.as_reading(c.sensor) for n, c in readable.channels.items() if n in used
        }
        document |= {"sensors": {}, "readings": readings}
    name = "forest" if "forest" not in evidence.features else "the forest"
    return evidence.model(document | {"sensors": document["sensors"] | {name: forest}})
