"""The JSON behind the API and the page."""

import asyncio
from typing import Any

import msgspec
import numpy as np

from streamfilter.durations import SECOND
from streamfilter.hmm.chain import normalised
from streamfilter.hmm.jit import Ints
from streamfilter.messages.filter import Filter
from streamfilter.web.monitor import Monitor

PAGE_SIZE = 25
HISTORY_POINTS = 1000
_NAMES_AT_ONCE = 20_000


def overview(monitor: Monitor, now: float) -> dict[str, Any]:
    return {
        "time": now / SECOND,
        "ready": monitor.is_ready(),
        "filters": [
            {
                "name": name,
                "states": active.plan.model.published.names,
                "step": active.plan.model.step / SECOND,
                "entities": active.census(),
                "messages": active.tally.applied,
                "rejected": active.tally.rejected.total(),
            }
            for name, active in monitor.pipeline.filters.items()
        ],
        "rejections": [rejection._asdict() for rejection in reversed(monitor.rejections)],
    }


async def listing(active: Filter, search: str, page: int, now: float) -> dict[str, Any]:
    """One page of the entities whose name has the text in it, those most at risk first."""
    names, search = active.engine.entities.names, search.casefold()
    matches = []
    for start in range(0, len(names) if search else 0, _NAMES_AT_ONCE):
        part = names[start : start + _NAMES_AT_ONCE]
        matches += [row for row, name in enumerate(part, start) if search in name.casefold()]
        await asyncio.sleep(0)
    rows = active.overview.seen(np.array(matches, np.int64) if search else None)
    pages = max(1, -(-len(rows) // PAGE_SIZE))
    page = min(page, pages)
    shown = active.overview.foremost(rows, page * PAGE_SIZE)[(page - 1) * PAGE_SIZE :]
    beliefs = _beliefs(active, shown, now)
    return {"total": len(rows), "page": page, "pages": pages, "entities": beliefs}


def entity(active: Filter, row: int, now: float, *, with_history: bool) -> dict[str, Any]:
    (view,) = _beliefs(active, np.array([row]), now)
    view["evidence"] = _evidence(active, row, now)
    if with_history:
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
    """Each sensor's last value, and its pull: the belief it alone would give from even odds."""
    model = active.plan.model
    latest, in_step = active.engine.latest_values(row), active.engine.evidence(row, now)
    evidence = {}
    for sensor, column in model.placed:
        columns = slice(column, column + sensor.width)
        in_force = not np.isnan(in_step[columns]).all()
        basis = (in_step if in_force or sensor.reduce in ("changed", "count") else latest)[columns]
        (scores,), pull = sensor.log_likelihoods(basis[None]), None
        if not np.isnan(basis).all() and scores.max() > -np.inf:
            shares = normalised(np.exp(scores - scores.max())).round(6).tolist()
            pull = dict(zip(model.published.names, shares, strict=True))
        values = {channel.name: channel.show(latest) for channel in sensor.channels(column)}
        if sensor.reduce == "count":  # what it keeps of a value only tells it from others
            values = {name: None if value is None else 1.0 for name, value in values.items()}
        evidence[sensor.name] = {
            "value": values.get(sensor.name, values),
            "pull": pull,
            "in_force": in_force,
        }
    return evidence
