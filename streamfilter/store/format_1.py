"""Format 1, of SQLite and of Kafka's state. No other code knows it.

It held floats in places that only the code knew, and a journal of events to apply again.
"""

import sqlite3
import zlib
from collections.abc import Iterator
from itertools import count
from typing import Any

import msgspec
import numpy as np
from msgspec.msgpack import decode

from streamfilter.engine import pending
from streamfilter.engine.engine import Engine
from streamfilter.engine.entities import Entities
from streamfilter.engine.events import Event, Kind, Readings
from streamfilter.engine.pending import Queue
from streamfilter.engine.records import Table
from streamfilter.engine.reports import UNKNOWN
from streamfilter.engine.runs import HEAD
from streamfilter.engine.settings import Settings
from streamfilter.hmm.jit import Floats
from streamfilter.hmm.model import Hmm
from streamfilter.messages.publishing.destination import Destination
from streamfilter.store import rows
from streamfilter.store.entry import Entry
from streamfilter.store.journal import Journal
from streamfilter.store.rows import Put, Write, put

PAGE_ROWS = 512
# The floats of each array, in order.
_TIMELINE = ("begun", "newest", "heard")  # then a cell for each column
_CELL, _HOLD = ("latest", "offline"), ("until", "reduced", "weight", "value")
_TRACK = ("current", "rival", "rival_since", "steps", "surprise", "first_remembered")
_QUEUE = ("arrival", "watermark", "oldest", "youngest", "length", "has_stamps")
_KINDS = np.array([Kind.READING, Kind.READING, Kind.OFFLINE, Kind.ONLINE])
_RETAINED = 1
_ARRAY_OF_THREE = b"\x93"  # in MessagePack; later formats are mappings


class Definition(msgspec.Struct):
    model: dict[str, Any]
    rules: dict[str, Any]


class FilterRow(msgspec.Struct):
    definition: Definition
    outlet: Destination | None


class Page(msgspec.Struct, array_like=True):
    names: list[str]
    arrays: tuple[bytes, bytes, bytes]
    pending: bytes


class Applied(msgspec.Struct, tag=0, array_like=True):
    rows: bytes
    events: bytes
    arrival: float
    named: dict[int, str]


class Forgotten(msgspec.Struct, tag=1, array_like=True):
    rows: bytes


class KafkaState(msgspec.Struct, array_like=True):
    definition: int
    page: Page
    state: bytes


def from_kafka(blob: bytes, state: Any) -> tuple[Entities, bytes] | None:
    """The entity and its published state, if they are of format 1. Its model leaves the state."""
    if not blob.startswith(_ARRAY_OF_THREE):
        return None
    stored = decode(blob, type=KafkaState)
    entities = _engine(decode(state.get_bytes("definition"), type=Definition)).entities
    _read_page(entities, stored.page, stored.page.names)
    state.delete("definition")
    return entities, stored.state


def migrate(connection: sqlite3.Connection) -> None:
    """In one transaction."""
    connection.execute("BEGIN IMMEDIATE")
    writes: list[Write] = [
        *(Put("settings", *row) for row in _rows(connection, "SELECT key, content FROM settings")),
        *(Put("deliveries", *row) for row in _rows(connection, "SELECT * FROM deliveries")),
        *(put("uncleared", t, None) for (t,) in connection.execute("SELECT topic FROM uncleared")),
    ]
    keys = count(1)
    for name, content in list(_rows(connection, "SELECT name, content FROM filters")):
        old = decode(content, type=FilterRow)
        entities = _load(connection, name, _engine(old.definition))
        writes.append(put("filters", name, Entry(entities.layout, old.outlet)))
        writes += Journal(name, entities, keys, None).writes()
    for table in ("settings", "filters", "pages", "journal", "deliveries", "uncleared"):
        connection.execute(f"DROP TABLE {table}")
    rows.create_tables(connection)
    rows.apply(connection, writes)
    connection.execute("COMMIT")


def _rows(connection: sqlite3.Connection, query: str, *values: Any) -> Iterator[Any]:
    """The last column is content, followed by its CRC-32."""
    for *keys, blob in connection.execute(query, values):
        if not isinstance(blob, bytes) or zlib.crc32(blob[:-4]).to_bytes(4) != blob[-4:]:
            raise sqlite3.DatabaseError("a checksum is wrong")
        yield *keys, blob[:-4]


def _engine(definition: Definition) -> Engine:
    """One that applies events as they were applied then."""
    kept = {key: definition.rules[key] for key in ("switch_at", "switch_after", "late", "lag")}
    engine = Engine(Hmm.from_document(definition.model), Settings(max_entities=2**62, **kept))
    engine.tracker.switching.resting[:] = True  # a wait was served while sensors were offline
    return engine


def _load(connection: sqlite3.Connection, name: str, engine: Engine) -> Entities:
    """Pages are of different ages, and a name may be in two, so rows go by number until the end."""
    entities, included = engine.entities, {}
    names: dict[str, str] = {}
    query = "SELECT page, sequence, content FROM pages WHERE filter = ? ORDER BY page"
    for number, sequence, content in _rows(connection, query, name):
        page, included[number] = decode(content, type=Page), sequence
        numbered = {str(row): name for row, name in enumerate(page.names, number * PAGE_ROWS)}
        _read_page(entities, page, [row if name else "" for row, name in numbered.items()])
        names |= numbered
    entities.reindex()
    query = "SELECT sequence, content FROM journal WHERE filter = ? ORDER BY sequence"
    for sequence, content in _rows(connection, query, name):
        for change in decode(content, type=list[Applied | Forgotten]):
            old_rows = np.frombuffer(change.rows, np.int64).tolist()
            is_due = [row >= 0 and included.get(row // PAGE_ROWS, 0) < sequence for row in old_rows]
            due = [str(row) for row, wanted in zip(old_rows, is_due, strict=True) if wanted]
            if isinstance(change, Forgotten):
                engine.forget(
                    np.array([entities.rows[r] for r in due if r in entities.rows], np.int64)
                )
            elif due:
                names |= {r: change.named[int(r)] for r in due if int(r) in change.named}
                table = np.frombuffer(change.events).reshape(len(old_rows), -1)[is_due]
                engine.apply(Readings(due, *_events(table, change.arrival)))
    entities.names[:] = [row and names[row] for row in entities.names]
    entities.reindex()
    return entities


def _events(table: Floats, arrival: float) -> tuple[Table[Event], Floats]:
    """QoS was not kept. Stamped input is taken to be assured, which keeps its result exact."""
    stamps, kinds = table[:, 0], table[:, 1].astype(np.int64)
    has_stamp = ~np.isnan(stamps)
    events = Event.table(
        len(table),
        stamp=stamps,
        arrival=arrival,
        kind=_KINDS[kinds],
        retained=kinds == _RETAINED,
        assured=has_stamp,
        stamped=has_stamp,
    )
    return events, table[:, 2:].copy()


def _read_page(entities: Entities, page: Page, names: list[str]) -> None:
    """Add its rows at the end."""
    layout, start = entities.layout, entities.length
    entities.extend_to(start + len(names))
    entities.names[start:] = names
    new = {key: entities.used(key)[start:] for key in layout.row_shapes()}
    new |= {key: new[key][:, : layout.stored_copies] for key in layout.place_shapes()}
    lines, tracks, queues = (np.frombuffer(content) for content in page.arrays)

    def fill(target: Any, fields: tuple[str, ...], source: Floats) -> Floats:
        """Returns the floats after those fields."""
        for i, field in enumerate(fields):
            target[field] = source[..., i]
        return source[..., len(fields) :]

    cells = fill(new["timelines"], _TIMELINE, lines.reshape(len(names), layout.stored_copies, -1))
    cells = cells.reshape(*new["cells"].shape, len(_CELL + _HOLD if layout.step else _CELL))
    holds = fill(new["cells"], _CELL, cells)
    if layout.step:
        fill(new["holds"], _HOLD, holds)
    new["timelines"]["spoke"] = True
    new["timelines"]["offline"] = new["cells"]["offline"].all(axis=-1) & bool(layout.columns)

    rest = fill(new["tracks"], _TRACK, tracks.reshape(len(names), layout.stored_copies, -1))
    new["tracks"]["shown"] = np.where(
        new["timelines"]["offline"], UNKNOWN, new["tracks"]["current"]
    )
    new["tracks"]["since"] = np.nan
    states = len(layout.states)
    new["beliefs"][:] = rest[..., :states]
    rings = rest[..., states:].reshape(*new["slots"].shape, 2, states)
    new["filtered"][:], new["scores"][:] = rings[..., 0, :], rings[..., 1, :]

    queue = dict(zip(_QUEUE, queues.reshape(len(names), -1).T, strict=False))
    new["arrivals"][:] = queue["arrival"]
    if layout.stamped:
        to_clock = queue["arrival"] - new["timelines"]["newest"][:, HEAD]
        kept = {field: queue[field] for field in ("watermark", "length", "has_stamps")}
        saved = Queue.table(len(names), to_clock=to_clock, **kept)
        events, values = _events(
            np.frombuffer(page.pending).reshape(-1, 2 + len(layout.columns)), 0
        )
        events["assured"][:] = events["stamped"][:] = np.repeat(
            saved["has_stamps"], saved["length"]
        )
        new["holds"]["assured"] = new["holds"]["stamped"] = saved["has_stamps"][:, None, None]
        entities.pool = pending.with_room(entities.pool, len(events))
        placed = np.arange(start, start + len(names))
        pending.refill(entities.pool, entities.by_place("queues"), placed, saved, events, values)
