"""Entities as bytes: the form in which SQLite and Kafka's state store both hold them."""

import msgspec
import numpy as np

from streamfilter.engine import pending
from streamfilter.engine.engine import Engine
from streamfilter.engine.events import VALUES
from streamfilter.engine.settings import Settings
from streamfilter.hmm.model import Hmm

STORED = ("timelines", "tracks", "queues")


class Definition(msgspec.Struct):
    """What gives a snapshot its meaning."""

    model: dict[str, object]  # as its file had it
    rules: Settings

    def engine(self) -> Engine:
        return Engine(Hmm.from_document(self.model), self.rules)


class Snapshot(msgspec.Struct, array_like=True):
    """Consecutive rows. The arrays are float64 in the machine's byte order."""

    names: list[str]
    arrays: list[bytes]
    pending: bytes


def take_snapshot(engine: Engine, start: int, stop: int) -> Snapshot:
    entities = engine.entities
    waiting = b""
    if engine.stamped:
        queues = entities.used("queues")[start:stop]
        events = np.empty((int(queues[:, pending.LENGTH].sum()), VALUES + engine.model.width))
        pending.export_events(engine.pool, queues, events)
        waiting = events.tobytes()
    arrays = [entities.used(key)[start:stop].tobytes() for key in STORED]
    return Snapshot(entities.names[start:stop], arrays, waiting)


def restore(engine: Engine, start: int, snapshot: Snapshot) -> None:
    """Fill free rows. Afterwards, the engine's entities need reindexing."""
    entities, stop = engine.entities, start + len(snapshot.names)
    entities.extend_to(stop)
    entities.names[start:stop] = snapshot.names
    for key, content in zip(STORED, snapshot.arrays, strict=True):
        rows = entities.arrays[key][start:stop]
        rows[:] = np.frombuffer(content).reshape(rows.shape)
    if engine.stamped:
        events = np.frombuffer(snapshot.pending).reshape(-1, VALUES + engine.model.width).copy()
        engine.pool = pending.with_room(engine.pool, len(events))
        pending.import_events(engine.pool, entities.arrays["queues"][start:stop], events)
