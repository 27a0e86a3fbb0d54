"""Moving entities to an engine whose model or rules have changed."""

import math

import numpy as np

from streamfilter.engine import events, pending, timeline
from streamfilter.engine.engine import Engine
from streamfilter.engine.runs import HEAD
from streamfilter.engine.switching import CURRENT, NONE, RIVAL
from streamfilter.engine.tracker import CLOSED_STEPS, FIRST_RECALLED, PACKED
from streamfilter.hmm.chain import log
from streamfilter.hmm.forward import LOG_TINY
from streamfilter.hmm.jit import Floats
from streamfilter.hmm.sensors.base import Channel

NEWCOMER = 1e-12  # the share of its `initial` chance that a new state starts with


def carry_over(old: Engine, new: Engine) -> list[str]:
    """Fill an empty engine from another. Returns what could not be kept, in words."""
    new.entities.extend_to(len(old.entities.names))
    new.entities.names[:] = old.entities.names
    new.entities.reindex()
    same_step = old.model.step == new.model.step
    keeps_order = same_step and old.stamped and new.stamped
    records = slice(None) if keeps_order else slice(HEAD, HEAD + 1)
    columns = _shared_columns(old, new)
    _carry_timelines(old, new, records, columns)
    _carry_tracks(old, new, records)
    _carry_queues(old, new, columns, keeps_order)

    losses = [
        f"the belief in the state {state!r}, which is gone"
        for state in old.model.states.names
        if state not in new.model.states.names
    ] + [
        f"the latest value of the sensor {channel.name!r}, which is gone or means something else"
        for channel in old.model.channels.values()
        if channel.column not in columns.values()
    ]
    if old.stamped and not keeps_order:
        losses.append("the chance to put late readings before those already applied")
    return losses


def _meaning(channel: Channel) -> tuple[object, ...]:
    sensor = channel.sensor
    states = sensor.states.names if channel.width > 1 else None
    return (
        sensor.words,
        states,
        channel.native,
        sensor.reduce == "count",
        sensor.reduce == "changed",
    )


def _shared_columns(old: Engine, new: Engine) -> dict[int, int]:
    """New columns to old ones."""
    return {
        channel.column + part: before.column + part
        for name, channel in new.model.channels.items()
        if (before := old.model.channels.get(name)) and _meaning(before) == _meaning(channel)
        for part in range(channel.width)
    }


def _cells(engine: Engine, records: Floats, column: int) -> Floats:
    start = timeline.CELLS + column * engine.timing.cell_size
    return records[..., start : start + engine.timing.cell_size]


def _carry_timelines(old: Engine, new: Engine, records: slice, columns: dict[int, int]) -> None:
    source = old.entities.used("timelines")[:, records]
    target = new.entities.used("timelines")
    target[..., : timeline.CELLS] = source[..., : timeline.CELLS]
    size = min(old.timing.cell_size, new.timing.cell_size)
    for column, (hold, reducer, _) in enumerate(new.timing.columns):
        cells = _cells(new, target, column)
        cells[:] = timeline.EMPTY_CELL[: new.timing.cell_size]
        if column not in columns:
            continue
        cells[..., :size] = _cells(old, source, columns[column])[..., :size]
        if new.model.step and not old.model.step:  # nothing is held, so a retained value is news
            cells[..., timeline.LATEST] = math.nan
        elif new.model.step:
            old_hold, old_reducer, _ = old.timing.columns[columns[column]]
            until = cells[..., timeline.HELD_UNTIL]
            if hold != old_hold and old_hold < math.inf:
                stands = ~np.isnan(cells[..., timeline.LATEST]) & np.isfinite(until)
                until[stands & (cells[..., timeline.IS_OFFLINE] == 0)] += hold - old_hold
            np.minimum(until, target[..., timeline.NEWEST] + hold, out=until)
            if (old.model.step, old_reducer) != (new.model.step, reducer):
                cells[..., timeline.REDUCED], cells[..., timeline.WEIGHT] = math.nan, 0


def _carry_tracks(old: Engine, new: Engine, records: slice) -> None:
    source, target = old.entities.used("tracks")[:, records], new.entities.used("tracks")
    before, after = old.model.states.names, new.model.states.names
    if (before, old.settings.lag, old.model.step) == (after, new.settings.lag, new.model.step):
        target[:] = source
        return
    source = source[..., : PACKED + len(before)].copy()
    if old.model.step and old.model.step != new.model.step:  # close the open step as it stands
        rows = np.fromiter(old.entities.rows.values(), np.int64)
        reports = old.project(rows, 0.0).reports
        source[rows, HEAD, CLOSED_STEPS] = reports[:, events.STEP]
        source[rows, HEAD, PACKED:] = reports[:, events.BELIEF : events.BELIEF + len(before)]

    logs = np.empty((*source.shape[:2], len(after)))
    logs[:] = log(new.model.chain.initial * NEWCOMER)
    for state, name in enumerate(after):
        if name in before:
            packed = source[..., PACKED + before.index(name)]
            logs[..., state] = np.where(packed < 0, packed, log(np.abs(packed)))
    logs[np.isneginf(logs).all(axis=-1)] = log(new.model.chain.initial)
    logs -= np.logaddexp.reduce(logs, axis=-1, keepdims=True)
    belief = np.where((logs > LOG_TINY) | np.isneginf(logs), np.exp(logs), logs)

    target[..., :PACKED] = source[..., :PACKED]
    target[..., PACKED : PACKED + len(after)] = belief
    renumbered = np.array(
        [after.index(name) if name in after else NONE for name in before] + [NONE]
    )
    for field in (CURRENT, RIVAL):
        target[..., field] = renumbered[source[..., field].astype(np.int64)]
    target[..., CURRENT] = np.where(
        target[..., CURRENT] == NONE, logs.argmax(axis=-1), target[..., CURRENT]
    )
    target[..., FIRST_RECALLED] = np.maximum(target[..., CLOSED_STEPS], 1)
    if new.settings.lag:
        slot = np.concatenate([belief, logs], axis=-1)
        target[..., PACKED + len(after) :] = np.tile(slot, new.settings.lag + 1)


def _carry_queues(old: Engine, new: Engine, columns: dict[int, int], keeps_order: bool) -> None:
    source, target = old.entities.used("queues"), new.entities.used("queues")
    target[:, pending.ARRIVED] = source[:, pending.ARRIVED]
    if keeps_order:
        target[:] = source
        values = pending.EVENT + events.VALUES
        new.pool = np.full((len(old.pool), values + new.model.width), events.ABSENT)
        new.pool[:, :values] = old.pool[:, :values]
        for column, origin in columns.items():
            new.pool[:, values + column] = old.pool[:, values + origin]
    elif new.stamped:
        newest = new.entities.used("timelines")[:, HEAD, timeline.NEWEST]
        target[:, pending.WATERMARK] = newest + 1
