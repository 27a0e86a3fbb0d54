"""Moving entities to a model or settings that lay them out otherwise. Everything goes by name."""

import math
from typing import Any

import numpy as np

from streamfilter.engine.carry_beliefs import carry_beliefs
from streamfilter.engine.cells import Cell, are_lost
from streamfilter.engine.context import Memory
from streamfilter.engine.engine import Engine
from streamfilter.engine.entities import Entities
from streamfilter.engine.events import ABSENT
from streamfilter.engine.holds import Hold
from streamfilter.engine.layout import Meaning, layout_of
from streamfilter.engine.runs import HEAD
from streamfilter.engine.settings import Settings
from streamfilter.hmm.jit import Floats
from streamfilter.hmm.model import Hmm
from streamfilter.hmm.values import word

_REMEMBERS_AS = {"trend": "average"}


def carry_over(old: Entities | None, model: Hmm, settings: Settings) -> tuple[Engine, list[str]]:
    """An engine that holds the entities, and what could not be kept, in words."""
    if old is None or old.layout == layout_of(model, settings):
        return Engine(model, settings, old), []
    engine = Engine(model, settings)
    new = engine.entities
    new.take_names(old)
    before, after = old.layout, new.layout
    keeps_order = before.step == after.step and before.stamped and after.stamped
    copies = slice(2 if keeps_order else 1)
    columns = _shared_columns(before.columns, after.columns)
    _carry_timelines(old, new, copies, columns)
    _carry_queues(old, new, columns, keeps_order)
    forgotten = _carry_memories(old, new, copies, columns)
    losses = carry_beliefs(old, new, model, copies, _open_evidence(old, new, model, columns))
    if after.stamped and not keeps_order:  # late readings now build on the head as it stands
        for key in after.place_shapes():
            new.used(key)[:, 1] = new.used(key)[:, HEAD]

    lost = {c.channel for i, c in enumerate(before.columns) if i not in columns.values()}
    losses += [
        f"the latest value of the sensor {name!r}, which is gone or means something else"
        for name in sorted(lost)
    ]
    losses += [f"the memory of the signal {name!r}, which is gone or changed" for name in forgotten]
    if before.stamped and not keeps_order:
        losses.append("the chance to put late readings before those already applied")
    return engine, losses


def _shared_columns(before: list[Meaning], after: list[Meaning]) -> dict[int, int]:
    """New columns to old ones."""

    def identities(columns: list[Meaning]) -> list[object]:
        parts: dict[str, set[str]] = {}
        for column in columns:
            parts.setdefault(column.channel, set()).add(column.part)
        whole = {channel: frozenset(names) for channel, names in parts.items()}
        return [(word(c.channel), c.kind, c.part, whole[c.channel]) for c in columns]

    origins = {identity: i for i, identity in enumerate(identities(before))}
    return {i: origins[key] for i, key in enumerate(identities(after)) if key in origins}


def _recoded(values: Floats, before: Meaning, after: Meaning) -> Floats:
    """A word keeps its meaning wherever it is now listed, and is missing if it is gone."""
    if before.words == after.words:
        return values
    codes = {word(name): code for code, name in enumerate(after.words)}
    table = np.array([codes.get(word(name), math.nan) for name in before.words])
    is_word = np.isfinite(values)
    return np.where(is_word, table[np.where(is_word, values, 0).astype(np.int64)], values)


def _carry_timelines(old: Entities, new: Entities, copies: slice, columns: dict[int, int]) -> None:
    lines = new.used("timelines")[:, copies]
    lines[:] = old.used("timelines")[:, copies]
    lines["rule"] *= old.layout.rules == new.layout.rules
    cells, holds = new.used("cells")[:, copies], new.used("holds")[:, copies]
    cells[:], holds[:] = Cell.table(1), Hold.table(1)
    for column, origin in columns.items():
        before, after, cell = (
            old.layout.columns[origin],
            new.layout.columns[column],
            cells[..., column],
        )
        cell[:] = old.used("cells")[:, copies, origin]
        cell["latest"] = _recoded(cell["latest"], before, after)
        if new.layout.step and not old.layout.step:  # nothing is held, so a retained value is news
            cell["latest"] = math.nan
        elif new.layout.step:
            holds[..., column] = old.used("holds")[:, copies, origin]
            _adjust_hold(holds[..., column], cell, lines["newest"], before, after)
    if len(columns) < len(old.layout.columns):  # a sensor is gone, perhaps the last that was heard
        lost = are_lost(cells)
        lines["offline"] = lost.any(axis=-1) & (lost | np.isnan(cells["latest"])).all(axis=-1)


def _adjust_hold(hold: Any, cell: Any, newest: Floats, before: Meaning, after: Meaning) -> None:
    for field in ("value", "reduced"):
        hold[field] = _recoded(hold[field], before, after)
    until = hold["until"]
    until[np.isnan(hold["value"])] = -math.inf
    if before.hold != after.hold:
        if before.hold < math.inf:
            stands = ~np.isnan(cell["latest"]) & np.isfinite(until) & ~are_lost(cell)
            until[stands] += after.hold - before.hold
        np.minimum(until, newest + after.hold, out=until)
    if before.reduce != after.reduce:
        hold["reduced"], hold["weight"] = math.nan, 0


def _carry_memories(
    old: Entities, new: Entities, copies: slice, columns: dict[int, int]
) -> list[str]:
    """A signal remembers if only its `over` has changed, or nothing. Returns the others."""
    before, after = old.layout, new.layout
    memories = new.used("memories")[:, copies]
    memories[:] = Memory.table(1)
    origins = {word(after.columns[i].channel): (origin, i) for i, origin in columns.items()}
    heirs = {name: name for name in origins}  # what each source was called, if it is as it was
    kept = set()
    for i, signal in enumerate(after.signals if bool(before.step) == bool(after.step) else ()):
        wanted = (
            _REMEMBERS_AS.get(signal.operation, signal.operation),
            heirs.get(word(signal.source)),
        )
        alike = [
            j
            for j, other in enumerate(before.signals)
            if (_REMEMBERS_AS.get(other.operation, other.operation), word(other.source)) == wanted
        ]
        if alike:
            j = max(alike, key=lambda j: before.signals[j].name == signal.name)
            kept.add(j)
            heirs[word(signal.name)] = word(before.signals[j].name)
            memories[..., i] = old.used("memories")[:, copies, j]
            if (pair := origins.get(word(signal.source))) and signal.operation == "changed":
                previous = memories["previous"][..., i]
                previous[:] = _recoded(previous, before.columns[pair[0]], after.columns[pair[1]])
    return [each.name for j, each in enumerate(before.signals) if j not in kept and each.source]


def _carry_queues(old: Entities, new: Entities, columns: dict[int, int], keeps_order: bool) -> None:
    new.used("arrivals")[:] = old.used("arrivals")
    queues = new.used("queues")
    if keeps_order:
        queues[:] = old.used("queues")
        values = np.full((len(old.pool.values), len(new.layout.columns)), ABSENT)
        for column, origin in columns.items():
            before, after = old.layout.columns[origin], new.layout.columns[column]
            values[:, column] = _recoded(old.pool.values[:, origin], before, after)
        new.pool = old.pool._replace(values=values)
    elif new.layout.stamped:
        newest = new.used("timelines")["newest"][:, HEAD]
        queues["watermark"][:, 0] = newest + 1
        queues["to_clock"][:, 0] = new.used("arrivals") - newest


def _open_evidence(
    old: Entities, new: Entities, model: Hmm, columns: dict[int, int]
) -> Floats | None:
    """Where `step` has been removed: the log-likelihoods of what the unfinished step had seen."""
    if model.step or not old.layout.step:
        return None
    evidence = np.full((old.length, model.evidence_width), math.nan)
    places = [c.evidence + part for c in model.channels.values() for part in range(c.width)]
    for column, origin in columns.items():
        before, after = old.layout.columns[origin], new.layout.columns[column]
        reduced = old.used("holds")["reduced"][:, HEAD, origin]
        evidence[:, places[column]] = _recoded(reduced, before, after)
    return model.log_likelihoods(evidence)
