"""Entities as bytes: the form in which SQLite and Kafka's state store both hold them.

A snapshot holds results, never events to apply again, so no later release can read it otherwise.
Its layout gives the names of the fields, so a field that is added needs no migration.
"""

from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamfilter.engine import pending
from streamfilter.engine.entities import Entities
from streamfilter.engine.layout import RECORDS, RINGS, Layout
from streamfilter.hmm.jit import Ints


class Snapshot(msgspec.Struct):
    names: list[str]  # empty for a row that is free
    arrays: dict[str, memoryview]  # those that are empty are left out


def take_snapshot(entities: Entities, rows: Ints, *, whole: bool) -> Snapshot:
    """Unless it is `whole`, rings and queues have only what changed since the last snapshot."""
    layout, source = entities.layout, entities.arrays
    arrays = {
        key: source[key].take(rows, axis=0) for key in layout.row_shapes() if key not in RINGS
    }
    if (copies := layout.stored_copies) < layout.copies:
        arrays |= {k: arrays[k][:, :copies].copy() for k in layout.place_shapes() if k in arrays}
    if layout.lag:
        row, copy, slot = np.nonzero(
            source["slots"]["unsaved"][rows, : layout.stored_copies] | whole
        )
        where = rows[row], copy, slot
        source["slots"]["unsaved"][where] = False
        arrays |= {key: source[key][where] for key in RINGS}
        arrays["ring_places"] = np.array([row, copy, slot], "<i4")
    if layout.stamped:
        queues: Any = arrays["queues"][:, 0]
        if whole:
            queues["dropped"] = queues["unchanged"] = 0
        nodes = np.empty(int((queues["length"] - queues["unchanged"]).sum()), np.int64)
        pending.list_changed(entities.pool, queues, nodes)
        arrays["events"] = np.take(entities.pool.events, nodes)  # type: ignore[call-overload]
        arrays["values"] = entities.pool.values.take(nodes, axis=0)
        source["queues"]["dropped"][rows, 0] = 0
        source["queues"]["unchanged"][rows, 0] = queues["length"]
    content = {key: a.reshape(-1).view(np.uint8).data for key, a in arrays.items() if a.size}
    return Snapshot(entities.names_of(rows), content)


def snapshot_each(entities: Entities, rows: Ints) -> list[Snapshot]:
    """A whole one for each row."""
    if entities.layout.lag or entities.layout.stamped or not len(rows):
        return [take_snapshot(entities, row, whole=True) for row in rows[:, None]]
    together = take_snapshot(entities, rows, whole=True)
    parts = [(key, content, len(content) // len(rows)) for key, content in together.arrays.items()]
    return [
        Snapshot([name], {key: content[i * size : (i + 1) * size] for key, content, size in parts})
        for i, name in enumerate(together.names)
    ]


def restore(entities: Entities, rows: Ints, snapshot: Snapshot) -> None:
    """Snapshots must come in the order in which they were taken. Then `reindex` the entities."""
    layout, target = entities.layout, entities.arrays
    entities.extend_to(int(rows.max()) + 1)
    entities.names[rows] = snapshot.names
    read = {key: _read(layout, key, content) for key, content in snapshot.arrays.items()}
    for key, shape in layout.row_shapes(stored=True).items():
        if key in read and key not in (*RINGS, "queues"):
            place: Any = (rows, *map(slice, shape))
            target[key][place] = read[key].reshape(len(rows), *shape)
    if "ring_places" in read:
        row, copy, slot = read["ring_places"].reshape(3, -1)
        for key in RINGS:
            target[key][rows[row], copy, slot] = read[key].reshape(len(row), *target[key].shape[3:])
    if layout.stamped:
        events: Any = read.get("events", entities.pool.events[:0])
        values = read.get("values", np.empty(0)).reshape(len(events), len(layout.columns))
        entities.pool = pending.with_room(entities.pool, len(events))
        queues, saved = entities.by_place("queues"), read["queues"]
        pending.refill(entities.pool, queues, rows, saved, events, values)  # type: ignore[arg-type]


def _read(layout: Layout, key: str, content: memoryview) -> NDArray[Any]:
    """In today's form. A field that the data lacks gets its default."""
    if key not in RECORDS:
        return np.frombuffer(content, "<i4" if key == "ring_places" else "<f8").copy()
    stored = np.frombuffer(content, np.dtype(layout.fields[key]))
    fields = {name: stored[name] for name, _ in layout.fields[key]}
    return RECORDS[key].table(len(stored), **fields)  # type: ignore[return-value]
