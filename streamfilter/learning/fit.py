"""Learning a model from a table: which way, and with what result."""

import logging
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from streamfilter.data.source import TIME_NAMES, Options, Rows, Source, count_off
from streamfilter.data.tables import Table
from streamfilter.durations import SECOND
from streamfilter.errors import UserError, at
from streamfilter.hmm.inference import Sequences, filtered
from streamfilter.hmm.model import Hmm
from streamfilter.learning.adjusting import MANY, adjust
from streamfilter.learning.appliance import adapted, working_state
from streamfilter.learning.baselines import normal_model
from streamfilter.learning.choosing import Choice, choose
from streamfilter.learning.features import HOUR, Evidence, features_of, with_signals
from streamfilter.learning.guessing import blank_model, with_holds
from streamfilter.learning.model_file import rounded, with_digits
from streamfilter.learning.outliers import with_ranges
from streamfilter.learning.reporting import with_silences_explained
from streamfilter.learning.request import Request
from streamfilter.learning.restaging import without_stages
from streamfilter.learning.stages import with_stages
from streamfilter.learning.stays import find_stays
from streamfilter.learning.time_left import Errors
from streamfilter.learning.unlabelled import learn_states
from streamfilter.learning.wear import learn_wear, wear_model
from streamfilter.offline.explain_context import span
from streamfilter.offline.steps import arrange
from streamfilter.zones import name_of

log = logging.getLogger(__name__)

ROUNDING_WORK = 400_000  # steps times states
MOST_LABELLED_STEPS = 200_000


class Data:
    """A table, oldest row first, as whichever model needs it."""

    def __init__(self, table: Table, options: Options, request: Request) -> None:
        self.table, self.options, self.settings = table, options, request.settings

    def rows(self, model: Hmm) -> Rows:
        source = Source(self.table, model, self.settings, self.options)
        rows, self.rules = source.whole(), source.settings
        stamps = rows.stamps if source.time else self._unused_times(model)
        if stamps is None or rows.marks is not None or (np.diff(stamps) >= 0).all():
            return rows
        order = np.argsort(stamps, kind="stable")
        rows = Rows._make(None if part is None else part[order] for part in rows)
        return (
            rows
            if source.time or rows.stamps is None
            else rows._replace(stamps=_counted(rows, model))
        )

    def _unused_times(self, model: Hmm) -> Any:
        if column := self.table.find(*TIME_NAMES):
            with suppress(UserError):  # then the rows' own order is all there is
                options = replace(self.options, time=column)
                return Source(self.table, model, self.settings, options).whole().stamps
        return None

    def steps(self, model: Hmm, *, has_gaps: bool = True) -> Sequences:
        rows = self.rows(model)
        return arrange(model, self.rules, rows, for_learning=has_gaps).sequences


def _counted(rows: Rows, model: Hmm) -> Any:
    """Stamps that only count an entity's rows, in their new order."""
    return count_off(rows.entities, Counter()) * (model.step or SECOND)


def fit(table: Table, options: Options, request: Request) -> dict[str, Any]:
    """The learned model as a document, with a record of the fit."""
    if table.is_history and not (request.start or request.step):
        raise UserError("has readings only when they change, so add --step, such as --step 1m")
    given = request.start and without_stages(request.start, request.stages)
    start = given or blank_model(table, options, request.states, request.sensors, request.step)
    data = Data(table, options, request)
    rows = data.rows(start)
    if rows.labels is not None and rows.labels.max() < 0:
        raise UserError(f"no row has a label in the column {request.label!r}")
    if (ranged := with_ranges(start, rows.values)) is not start:
        start, rows = ranged, data.rows(ranged)
    if not request.start and start.step and rows.stamps is not None:
        start = with_holds(start, rows.entities, rows.stamps, rows.values)
    with at("--stages"):
        state = start.published.position(request.stages) if request.stages else None
    has_gaps = not (request.wear or request.normal)
    arranged = arrange(start, data.rules, rows, for_learning=has_gaps)

    # A few corrections do not show where loads begin and end.
    labels = arranged.sequences.labels
    finds_loads = labels is None or (request.stages and (labels >= 0).mean() < MANY)
    working = working_state(start) if finds_loads else None
    is_load = None
    if working is not None:
        if (
            explained := with_silences_explained(rows, start.channels[start.sensors[0].name])
        ) is not rows:
            rows = explained
            arranged = arrange(start, data.rules, rows, for_learning=True, quiet=True)
        start, is_load = adapted(
            start, arranged, rows.entities, working, for_stages=state == working
        )
    steps = arranged.sequences
    if given and state is not None:
        with at("--stages"):
            stays = find_stays(
                start, state, data.rules, rows, arranged, is_load if state == working else None
            )
            model, errors = with_stages(start, state, stays)
        model = replace(model, staged_from=with_digits(given.document(), 12))
        return _finished(model, stays.data, **_time_left(model, errors))
    if request.normal:
        model = normal_model(start, steps, request.normal)
        return _finished(model, data.steps(model, has_gaps=False))
    if request.wear:
        steps = data.steps(model := wear_model(start, steps), has_gaps=False)
        model, errors = learn_wear(model, steps)
        return _finished(model, steps, **_time_left(model, errors))
    if working is not None:
        return _finished(start, steps)
    if rows.labels is None:
        learned = learn_states(start, steps, request)
        return _finished(learned.model, steps, iterations=learned.iterations)
    if request.start:
        return _judged(adjust(start, steps), steps, request)
    evidence = _evidence(start, data, len(steps.values))
    choice = choose(start, evidence, request)
    if choice.model.context.reads_clock and evidence.timezone == "UTC":
        log.info("the model's hours are in UTC; if the data's times are local, add --timezone")
    return _judged(choice, evidence.for_model(choice.model), request)


def _evidence(blank: Hmm, data: Data, count: int) -> Evidence:
    features, zone = features_of(blank, count), name_of(data.options.zone)
    if data.rules.late is None:  # it has no times
        features.pop(HOUR, None)
    rich = with_signals(blank.document(), features, zone, every=True)
    steps = data.steps(rich)
    last = int(np.flatnonzero(np.array(steps.labels) >= 0)[-1]) + 1
    if last > MOST_LABELLED_STEPS:
        log.info("learning from the last %s steps", f"{MOST_LABELLED_STEPS:,}")
        steps = steps.part(last - MOST_LABELLED_STEPS, last)
    return Evidence(features, zone, rich.columns, steps)


def _judged(choice: Choice, steps: Sequences, request: Request) -> dict[str, Any]:
    loss, constant = choice.loss, choice.constant_loss
    if loss is not None and constant and loss * min(choice.flattery, 1.5) > 0.98 * constant:
        problem = (
            f"the model is no better than a constant, beyond luck: its held-out log loss is "
            f"{loss:.3f}, and a constant's is {constant:.3f}. The sensors do not predict the labels"
        )
        if not request.force:
            raise UserError(f"{problem}. To have it all the same, add --force")
        log.warning("%s", problem)
    scores = {"held_out": loss, "constant": constant, "start": choice.start_loss}
    record: dict[str, Any] = {
        f"{key}_log_loss": round(float(x), 4) for key, x in scores.items() if x is not None
    }
    record |= {"kept_start": True} if choice.model is request.start else {}
    labelled = int(np.count_nonzero(np.array(steps.labels) >= 0))
    return _finished(choice.model, steps, labelled_steps=labelled, chose=choice.what, **record)


def _time_left(model: Hmm, errors: Errors | None) -> dict[str, str]:
    if not errors:
        return {}
    return {"held_out_error": span(model, errors.model), "timer_error": span(model, errors.timer)}


def _finished(model: Hmm, data: Sequences, **record: Any) -> dict[str, Any]:
    readings = data._replace(labels=None)
    document = rounded(model, readings.part(0, ROUNDING_WORK // max(model.size, 8)))
    _, log_likelihood, impossible = filtered(Hmm.from_document(document), readings)
    if impossible:
        log.warning("%d steps were left out, as the start model's zeros rule them out", impossible)
    size = {"steps": len(data.values), "sequences": len(data.bounds) - 1}
    return document | {"fit": {"log_likelihood": round(log_likelihood, 4)} | size | record}


def verdict(record: dict[str, Any]) -> list[str]:
    """What a fit chose, and how well that does."""
    if "held_out_error" in record:
        return [
            f"Where it had not learned, its time left was off by {record['held_out_error']} on "
            f"average. A timer that knows each start and the past lengths was off by "
            f"{record['timer_error']}."
        ]
    lines = ["START is the model that it began with."] * ("start_log_loss" in record)
    lines += [f"It chose {record['chose']}."] if "chose" in record else []
    names = {"held_out": "the new model", "start": "START", "constant": "a constant"}
    scores = [
        f"{record[key]:.3f} for {name}"
        for part, name in names.items()
        if (key := f"{part}_log_loss") in record
    ]
    return lines + [
        f"Log loss on held-out stretches, lower is better: {', '.join(scores)}."
    ] * bool(scores)
