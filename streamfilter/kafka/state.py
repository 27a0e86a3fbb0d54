"""Entities in Kafka's state store: for each, the snapshot that SQLite would hold."""

import zlib
from itertools import islice

import msgspec
import numpy as np
from msgspec.msgpack import decode, encode
from quixstreams import State

from streamfilter.engine.carry import carry_over
from streamfilter.engine.entities import Entities
from streamfilter.engine.layout import Layout
from streamfilter.engine.snapshot import Snapshot, restore, snapshot_each, take_snapshot
from streamfilter.errors import UserError
from streamfilter.messages.filter import Filter
from streamfilter.store import format_1
from streamfilter.store.rows import FORMAT

_FIRST_ROW = np.array([0])


class Versioned(msgspec.Struct):
    format: int


class Said(Versioned):
    state: bytes  # as last published


class Stored(Said):
    layout: int  # a checksum of the entity's layout, which is stored apart as it seldom changes
    snapshot: Snapshot


class Residents:
    """One filter's entities that are in memory. The state store stays the judge of each."""

    def __init__(self, active: Filter, most: int) -> None:
        self._active, self._engine, self._most = active, active.engine, most
        self._layout = encode(self._engine.entities.layout)
        self._checksum = zlib.crc32(self._layout)
        self._saved: dict[str, int] = {}  # the hash of what was stored, least recently used first
        self.published: dict[str, bytes] = {}  # by state topic, of those between `load` and `save`

    def load(self, states: dict[str, State[str, bytes]]) -> None:
        """What is in memory may be behind the store, if its partition has been away."""
        blobs = {entity: state.get_bytes("entity", b"") for entity, state in states.items()}
        stale = [name for name, blob in blobs.items() if self._saved.pop(name, None) != hash(blob)]
        excess = max(len(self._saved) + len(states) - self._most, 0)
        evicted = list(islice(self._saved, excess))
        for entity in evicted:
            del self._saved[entity]
        rows = self._engine.entities.rows.find(stale + evicted)
        self._active.forget(rows[rows >= 0])
        is_stale, topic = set(stale), self._active.destination.topic
        self.published = {
            topic(name, "state"): self._restore(name, blob, states[name])
            if name in is_stale
            else decode(blob, type=Said).state
            for name, blob in blobs.items()
        }

    def save(self, states: dict[str, State[str, bytes]]) -> None:
        entities, names = self._engine.entities, list(states)
        rows = entities.rows.find(names)
        snapshots = iter(snapshot_each(entities, rows[rows >= 0]))
        for name, row, said in zip(names, rows.tolist(), self.published.values(), strict=True):
            if row < 0:
                states[name].delete("entity")
                states[name].delete("layout")
            else:
                blob = encode(Stored(FORMAT, said, self._checksum, next(snapshots)))
                states[name].set_bytes("entity", blob)
                self._saved[name] = hash(blob)

    def _restore(self, entity: str, blob: bytes, state: State[str, bytes]) -> bytes:
        """Returns the state that was last published."""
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
