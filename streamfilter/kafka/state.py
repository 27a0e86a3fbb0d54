"""One entity in Kafka's state store: the snapshot that SQLite would hold, and its layout."""

import zlib

import msgspec
import numpy as np
from msgspec.msgpack import decode, encode
from quixstreams import State

from streamfilter.engine.carry import carry_over
from streamfilter.engine.engine import Engine
from streamfilter.engine.entities import Entities
from streamfilter.engine.layout import Layout
from streamfilter.engine.snapshot import Snapshot, restore, take_snapshot
from streamfilter.errors import UserError
from streamfilter.store import format_1
from streamfilter.store.rows import FORMAT

_FIRST_ROW = np.array([0])


class Versioned(msgspec.Struct):
    format: int


class Stored(Versioned):
    layout: int  # a checksum of the entity's layout, which is stored apart as it seldom changes
    snapshot: Snapshot
    state: bytes  # as last published


class EntityState:
    """Moves one filter's entities between an engine and the state store."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._layout = engine, encode(engine.entities.layout)
        self._checksum = zlib.crc32(self._layout)

    def load(self, entity: str, state: State[str, bytes]) -> bytes:
        """Returns the state that was last published."""
        blob = state.get_bytes("entity")
        if not blob:
            state.set_bytes("layout", self._layout)
            return b""
        if old := format_1.from_kafka(blob, state):
            entities, published = old
            snapshot = self._carried(entities, state)
        elif (found := decode(blob, type=Versioned).format) > FORMAT:
            raise UserError(
                f"its state has format {found}, and this release reads {FORMAT}; upgrade"
            )
        else:
            stored = decode(blob, type=Stored)
            published, snapshot = stored.state, stored.snapshot
            if stored.layout != self._checksum:
                entities = Entities(decode(state.get_bytes("layout", b""), type=Layout))
                restore(entities, _FIRST_ROW, snapshot)
                snapshot = self._carried(entities, state)
        entities = self._engine.entities
        restore(entities, np.array([entities.add(entity)]), snapshot)
        return published

    def _carried(self, old: Entities, state: State[str, bytes]) -> Snapshot:
        state.set_bytes("layout", self._layout)
        engine, _ = carry_over(old, self._engine.model, self._engine.settings)
        return take_snapshot(engine.entities, _FIRST_ROW, whole=True)

    def save(self, entity: str, published: bytes, state: State[str, bytes]) -> None:
        entities = self._engine.entities
        if (row := entities.rows.get(entity)) is None:
            state.delete("entity")
            state.delete("layout")
        else:
            snapshot = take_snapshot(entities, np.array([row]), whole=True)
            state.set_bytes("entity", encode(Stored(FORMAT, self._checksum, snapshot, published)))
