"""The JSON behind the API and the page."""

import asyncio
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from streamfilter.durations import SECOND
from streamfilter.engine.cells import are_lost
from streamfilter.engine.runs import HEAD
from streamfilter.history import queries, tables
from streamfilter.history.entries import EVERYONE
from streamfilter.hmm.chain import normalised
from streamfilter.hmm.context import RULE_KEY
from streamfilter.hmm.jit import Floats, Ints
from streamfilter.hmm.model import Hmm
from streamfilter.hmm.sensors.base import Sensor
from streamfilter.hmm.signals import Sort
from streamfilter.messages.diagnosis import inputs_of, trouble_with
from streamfilter.messages.filter import Filter
from streamfilter.store.held import history_in
from streamfilter.web.monitor import Monitor

PAGE_SIZE = 25
MOST_INPUTS = 100
HISTORY_POINTS = 1000
_NAMES_AT_ONCE = 20_000


def overview(monitor: Monitor, now: float) -> dict[str, Any]:
    return {
        "time": now / SECOND,
        "ready": monitor.is_ready(),
        "broker": monitor.broker(),
        "filters": [
            {
                "name": name,
                "states": active.plan.model.published.names,
                "step": active.plan.model.step / SECOND,
                "entities": active.census(),
                "messages": active.tally.applied,
                "rejected": active.tally.rejected.total(),
                "orders": active.overview.orders,
                "inputs": [
                    seen | {"trouble": trouble_with(seen)}
                    for seen in inputs_of(active, monitor.pipeline.router.readers)[:MOST_INPUTS]
                ],
            }
            for name, active in monitor.pipeline.filters.items()
        ],
        "rejections": [rejection._asdict() for rejection in reversed(monitor.rejections.values())],
    }


async def listing(
    active: Filter, query: Mapping[str, str], page: int, now: float
) -> dict[str, Any]:
    """One page of the entities that match, those that most need attention first."""
    names, search = active.engine.entities.names, query.get("search", "").casefold()
    matches, exact = [], []
    for start in range(0, len(names) if search else 0, _NAMES_AT_ONCE):
        part = names[start : start + _NAMES_AT_ONCE].tolist()
        matches += (found := [r for r, name in enumerate(part, start) if search in name.casefold()])
        exact += [row for row in found if len(part[row - start]) == len(search)]
        await asyncio.sleep(0)
    rows = active.overview.seen(np.array(matches, np.int64) if search else None)
    if state := query.get("state"):
        rows = active.overview.in_state(rows, active.states.index(state))
    pages, is_exact = max(1, -(-len(rows) // PAGE_SIZE)), np.isin(rows, exact)
    page = min(page, pages)
    # What has happened already is no longer a risk.
    arrived = [active.overview.in_state(rows, target) for target in active.plan.settings.reach]
    is_past = np.isin(rows, np.concatenate(arrived)) if arrived else np.zeros_like(is_exact)
    tiers = rows[is_exact], rows[~is_exact & ~is_past], rows[~is_exact & is_past]
    ranked = (active.overview.foremost(t, page * PAGE_SIZE, query.get("sort")) for t in tiers)
    shown = np.concatenate(list(ranked))[(page - 1) * PAGE_SIZE : page * PAGE_SIZE]
    beliefs = _beliefs(active, shown, now)
    heard = _heard(active, shown)
    return {"total": len(rows), "page": page, "pages": pages, "entities": beliefs, "heard": heard}


def _heard(active: Filter, rows: Ints) -> list[float]:
    """When each last gave a value."""
    return list(
        map(float, active.engine.entities.arrays["timelines"]["heard"][rows, HEAD] / SECOND)
    )


def past(
    store: Path, name: str, entity: str, since: float, *, only_changes: bool
) -> tuple[Any, bool]:
    """And whether it has any history. It reads the store, so call it on another thread."""
    with history_in(store) as connection:
        parts = list(tables.read(connection, name, entity, since))
        outages = [] if only_changes else list(tables.read(connection, name, EVERYONE, since))
    query = queries.changes if only_changes else queries.course
    return query(parts + outages, entity, since), bool(parts)


def entity(active: Filter, row: int, now: float, *, with_history: bool) -> dict[str, Any]:
    (view,) = _beliefs(active, np.array([row]), now)
    view["evidence"] = _evidence(active, row, now)
    if with_history:
        offline = are_lost(active.engine.entities.arrays["cells"][row, HEAD])
        view["offline"] = [n for n, c in active.plan.model.channels.items() if offline[c.column]]
        view["heard"] = _heard(active, np.array([row]))[0]
        view["set_topic"] = active.destination.topic(view["entity"], "set")
        marks, beliefs = active.overview.history(row)
        view["history"] = [
            {"time": time / SECOND, "state": active.states[state], "belief": belief}
            for time, state, belief in zip(
                marks["time"].tolist(), marks["state"], beliefs.round(4).tolist(), strict=True
            )
        ][-HISTORY_POINTS:]
    return view


def _beliefs(active: Filter, rows: Ints, now: float) -> list[dict[str, Any]]:
    updates = active.engine.project(rows, now)
    payloads = active.encoder.payloads(updates.readings.entities, updates.reports)
    return list(map(msgspec.json.decode, payloads))


def _evidence(active: Filter, row: int, now: float) -> dict[str, Any]:
    """Each value, and each sensor's pull: the belief that it alone would give from even odds."""
    model, latest = active.plan.model, active.engine.latest_values(row)
    in_step, rule = active.engine.evidence(row, now)
    last_known, values = in_step.copy(), {}
    for name, channel in model.channels.items():
        if channel.sensor.reduce not in ("changed", "count"):
            last_known[channel.evidence : channel.evidence + channel.width] = channel.of(latest)
        values[name] = channel.show(latest)
        if channel.sensor.reduce == "count" and values[name] is not None:
            values[name] = 1.0  # what it keeps of a value only tells it from others
    for signal in model.context.signals:
        value = float(in_step[model.columns[signal.name]])
        values[signal.name] = (
            None if value != value else bool(value) if signal.sort == Sort.TRUTH else value
        )
    evidence = {}
    for sensor, column in model.placed:
        columns = [model.columns[name] for name in sensor.uses] or range(
            column, column + sensor.width
        )
        in_force = not np.isnan(in_step[columns]).all()
        basis = (in_step if in_force else last_known)[columns]
        own = {name: values.pop(name) for name in sensor.names}
        evidence[sensor.name] = _entry(
            own.get(sensor.name, own or None), _pull(model, sensor, basis), in_force
        )
    for name, value in values.items():
        pull = _pull_through_trees(model, name, in_step)
        evidence[name] = _entry(value, pull, not np.isnan(in_step[model.columns[name]]))
    if rules := model.context.rules:
        evidence[RULE_KEY] = _entry(str(rules[rule - 1]) if rule else None, None, rule > 0)
        evidence[RULE_KEY]["number"] = rule or None
    return evidence


def _entry(value: object, pull: object, in_force: bool) -> dict[str, Any]:
    return {"value": value, "pull": pull, "in_force": in_force}


def _pull(model: Hmm, sensor: Sensor, values: Floats) -> dict[str, float] | None:
    (scores,) = model.for_phases(sensor.log_likelihoods(values[None]))
    if np.isnan(values).all() or scores.max() == -np.inf:
        return None
    return _from_even_odds(model, scores)


def _pull_through_trees(model: Hmm, name: str, evidence: Floats) -> dict[str, float] | None:
    """What a value adds to a forest's vote, with the signals that are made of it."""
    sensor = next((sensor for sensor in model.sensors if name in sensor.uses), None)
    if not sensor or np.isnan(evidence[model.columns[name]]):
        return None
    family = {name, *(signal.name for signal in model.context.signals if signal.source == name)}
    values, _ = model.shown_to(sensor, 0, np.array([evidence, evidence]))
    values[1, [used in family for used in sensor.uses]] = np.nan
    with_it, without = model.for_phases(sensor.log_likelihoods(values))
    return _from_even_odds(model, with_it - without)


def _from_even_odds(model: Hmm, scores: Floats) -> dict[str, float]:
    likelihoods = model.by_group(np.exp(scores - scores.max())) / np.bincount(model.group_of)
    return dict(zip(model.published.names, normalised(likelihoods).round(6).tolist(), strict=True))
