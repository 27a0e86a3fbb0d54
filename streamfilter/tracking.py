"""Stepping a model online, in Python."""

from collections.abc import Mapping
from datetime import UTC, datetime, tzinfo
from typing import Any

import msgspec
import numpy as np

from streamfilter.clock import now
from streamfilter.durations import SECOND
from streamfilter.engine.engine import Engine
from streamfilter.engine.events import ABSENT, Event, Outcome, Readings
from streamfilter.engine.settings import DEFAULT_LATE, Settings
from streamfilter.engine.snapshot import Snapshot, restore, take_snapshot
from streamfilter.errors import UserError, at
from streamfilter.hmm.model import Hmm
from streamfilter.hmm.values import BadValue
from streamfilter.messages.decoding.stamps import parse_stamp
from streamfilter.messages.publishing.encode import Encoder

Time = float | str | datetime | np.datetime64 | None


class Tracker:
    """The daemon's engine, fed by hand."""

    def __init__(self, model: Hmm, settings: Settings) -> None:
        late = DEFAULT_LATE if settings.late is None else settings.late
        self._engine = Engine(model, msgspec.structs.replace(settings, late=late), report_all=True)
        self._encoder, self._clock = Encoder(model, settings), 0.0

    def update(
        self, readings: Mapping[str, Any], time: Time = None, entity: str = "data"
    ) -> dict[str, Any]:
        """The belief message. `time` is in epoch seconds, or a date and time; by default, now."""
        model = self._engine.model
        values = np.full((1, model.width), ABSENT)
        for name, value in readings.items():
            channel = model.channels.get(name) or model.channel(name)
            value = value.item() if isinstance(value, np.generic) else value
            if not (model.step and value != value):  # as in a table, NaN leaves a hold alone
                try:
                    channel.of(values)[:] = channel.parse(value)
                except BadValue as error:
                    raise UserError(str(error), name) from None
        with at("time"):
            stamp = np.nan if time is None else _stamp(time, model.context.zone or UTC)
        self._clock = max(self._clock, now() if time is None else stamp)
        events = Event.table(1, stamp=stamp, arrival=self._clock)
        updates = self._engine.apply(Readings([str(entity)], events, values))
        if not updates.reports.summaries["step"][0]:
            raise UserError("an entity's first readings must have a value")
        belief: dict[str, Any] = msgspec.json.decode(
            self._encoder.lines([str(entity)], updates.reports)
        )
        if (outcome := Outcome(updates.outcomes[0])) >= Outcome.LATE:
            belief["rejected"] = outcome.name.lower()
        return belief

    def __reduce__(self) -> tuple[Any, ...]:
        engine = self._engine
        saved = take_snapshot(engine.entities, engine.entities.living(), whole=True)
        arrays = {key: bytes(content) for key, content in saved.arrays.items()}
        return _revived, (
            engine.model.document(),
            engine.settings,
            saved.names,
            arrays,
            self._clock,
        )


def _revived(
    document: Any, settings: Settings, names: list[str], arrays: dict[str, bytes], clock: float
) -> Tracker:
    tracker = Tracker(Hmm.from_document(document), settings)
    entities, tracker._clock = tracker._engine.entities, clock
    if names:
        saved = Snapshot(names, {key: memoryview(content) for key, content in arrays.items()})
        restore(entities, np.arange(len(names)), saved)
        entities.reindex()
    return tracker


def _stamp(time: Time, zone: tzinfo) -> float:
    if isinstance(time, int | float | np.number):
        return float(round(float(time) * SECOND))
    try:
        return parse_stamp(
            time.isoformat() if isinstance(time, datetime) else str(time), zone, now()
        )
    except BadValue as error:
        raise UserError(str(error)) from None
