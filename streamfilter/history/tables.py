"""History in SQLite.

A commit adds one row of `recent` for each filter. Now and then those are sorted into a row of
`history` for each entity, so that both writing and looking up are cheap.
"""

import logging
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

import msgspec
import numpy as np

from streamfilter.history.entries import EVERYONE, Entries, Form, Note, pack, unpack
from streamfilter.history.settings import Limits

log = logging.getLogger(__name__)

ROW_BYTES = 150  # beside its content, with the indexes
PRUNED_AT_ONCE = 4000
_SCHEMA = (
    "TABLE forms (key INTEGER PRIMARY KEY, content BLOB NOT NULL)",
    "TABLE recent (key INTEGER PRIMARY KEY, filter TEXT NOT NULL, content BLOB NOT NULL)",
    "TABLE history (key INTEGER PRIMARY KEY, filter TEXT NOT NULL, entity TEXT NOT NULL, "
    "first REAL, last REAL, written REAL, has_label INTEGER, size INTEGER, content BLOB)",
    "INDEX history_by_entity ON history (filter, entity, last)",
    "INDEX history_by_age ON history (has_label, written, size)",
    "TABLE history_size (bytes INTEGER NOT NULL)",
)


def create(connection: sqlite3.Connection) -> None:
    for part in _SCHEMA:
        connection.execute(f"CREATE {part}")
    connection.execute("INSERT INTO history_size VALUES (0)")


def add_form(form: Form, connection: sqlite3.Connection) -> None:
    row = form.key, msgspec.msgpack.encode(form)
    connection.execute("INSERT OR IGNORE INTO forms VALUES (?, ?)", row)


class Recent(msgspec.Struct, array_like=True):
    """One filter's newest entries. Calling it adds them."""

    filter: str
    content: bytes

    def __call__(self, connection: sqlite3.Connection) -> None:
        connection.execute("INSERT INTO recent VALUES (NULL, ?, ?)", (self.filter, self.content))


def see_too(connection: sqlite3.Connection, unwritten: list[Recent]) -> None:
    """Have this connection alone read them, after all that is written."""
    if unwritten:
        connection.execute("CREATE TEMP TABLE unwritten (key, filter, content)")
        numbered = [(key, r.filter, r.content) for key, r in enumerate(unwritten, 2**62)]
        connection.executemany("INSERT INTO unwritten VALUES (?, ?, ?)", numbered)
        both = "SELECT * FROM main.recent UNION ALL SELECT * FROM unwritten"
        connection.execute(f"CREATE TEMP VIEW recent AS {both}")


def sort_recent(written: float, connection: sqlite3.Connection) -> None:
    forms, batches = _forms(connection), dict[tuple[str, int], list[Entries]]()
    for name, content in connection.execute("SELECT filter, content FROM recent ORDER BY key"):
        if entries := _unless_damaged(content, forms):
            batches.setdefault((name, id(entries.form)), []).append(entries)
    connection.execute("DELETE FROM recent")
    labels, added = [], 0
    for (name, _), parts in batches.items():
        codes: dict[str, int] = {}
        owners = np.array(
            [codes.setdefault(e, len(codes)) for part in parts for e in part.entities]
        )
        table = np.concatenate([part.table for part in parts])[np.argsort(owners, kind="stable")]
        key, rows = parts[0].form.key, []
        for entity, own in zip(codes, np.split(table, np.bincount(owners).cumsum()), strict=False):
            content, times = pack(key, [entity], own, squeeze=True), own["time"]
            spans = own[own["kind"] == Note.LABEL][["time", "length"]].tolist()
            labels += [(name, entity, start, start + length) for start, length in spans]
            size, last = len(content) + ROW_BYTES, max([times.max(), *map(sum, spans)])
            rows.append((name, entity, times.min(), last, written, size, content))
            added += size
        connection.executemany("INSERT INTO history VALUES (NULL, ?, ?, ?, ?, ?, 0, ?, ?)", rows)
    under = "UPDATE history SET has_label = 1 WHERE filter = ?1 AND entity = ?2 AND "
    connection.executemany(under + "last >= ?3 AND first <= ?4", labels)
    earlier = "SELECT max(last) FROM history WHERE filter = ?1 AND entity = ?2 AND last < ?3"
    connection.executemany(under + f"last = ({earlier}) AND ?4", labels)  # it has what was held
    connection.execute("UPDATE history_size SET bytes = bytes + ?", (added,))


def prune(limits: Limits, now: float, connection: sqlite3.Connection) -> None:
    """The oldest go first. What has a label goes last, and only for want of room."""
    (size,) = connection.execute("SELECT bytes FROM history_size").fetchone()
    oldest = "SELECT key, size, has_label, written FROM history ORDER BY has_label, written LIMIT ?"
    doomed = []
    for key, own, has_label, written in connection.execute(oldest, (PRUNED_AT_ONCE,)):
        if size <= 0.8 * limits.max_size and (has_label or written > now - limits.keep):
            break
        doomed.append((key,))
        size -= own
    if doomed:
        connection.executemany("DELETE FROM history WHERE key = ?", doomed)
        connection.execute("UPDATE history_size SET bytes = ?", (size,))


def erase(name: str | None, connection: sqlite3.Connection) -> None:
    """One filter's, or all."""
    for table in ("history", "recent"):
        connection.execute(f"DELETE FROM {table} WHERE filter = ?1 OR ?1 IS NULL", (name,))
    connection.execute("UPDATE history_size SET bytes = (SELECT total(size) FROM history)")


def entities_of(connection: sqlite3.Connection, name: str) -> set[str]:
    following = "SELECT min(entity) FROM history WHERE filter = ? AND entity > ?"
    found, entity = set(), ""
    while entity := connection.execute(following, (name, entity)).fetchone()[0]:
        found.add(entity)
    found.update(*(part.entities for part in _recent(connection, name, _forms(connection))))
    return found - {EVERYONE}


def read(
    connection: sqlite3.Connection, name: str, entity: str, since: float = -np.inf
) -> Iterator[Entries]:
    """One entity's, as they came, from the last row before `since` on. Call it in a `snapshot`."""
    forms, own = _forms(connection), "FROM history WHERE filter = ?1 AND entity = ?2 AND last"
    query = f"SELECT content {own} >= coalesce((SELECT max(last) {own} < ?3), ?3) ORDER BY +key"
    for (content,) in connection.execute(query, (name, entity, since)):
        if entries := _unless_damaged(content, forms):
            yield entries
    for form, entities, table in _recent(connection, name, forms):
        if entity in entities:
            mine = table[[other == entity for other in entities]]
            yield Entries(form, [entity] * len(mine), mine)


@contextmanager
def snapshot(connection: sqlite3.Connection) -> Iterator[sqlite3.Connection]:
    """As of one commit. The connection is closed afterwards."""
    try:
        connection.execute("PRAGMA temp_store = MEMORY")
        connection.execute("BEGIN")
        yield connection
    finally:
        connection.close()


def _recent(connection: sqlite3.Connection, name: str, forms: dict[int, Form]) -> Iterator[Entries]:
    rows = connection.execute("SELECT content FROM recent WHERE filter = ? ORDER BY key", (name,))
    return filter(None, (_unless_damaged(content, forms) for (content,) in rows))


def _forms(connection: sqlite3.Connection) -> dict[int, Form]:
    rows = connection.execute("SELECT key, content FROM forms")
    return {k: msgspec.msgpack.decode(c, type=Form) for k, c in rows if zlib.crc32(c) == k}


def _unless_damaged(content: bytes, forms: dict[int, Form]) -> Entries | None:
    """No belief depends on history, so damage to it must not stop the daemon."""
    try:
        return unpack(content, forms)
    except (zlib.error, KeyError, TypeError) as error:
        log.warning("a piece of history is damaged, and is passed over: %r", error)
        return None
