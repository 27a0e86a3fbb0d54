"""The store's tables. Each row is a key, an owner and content, under one checksum."""

import sqlite3
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import msgspec

from streamfilter.history import tables as history

FORMAT = 2
APPLICATION_ID = int.from_bytes(b"sflt")

# To the type of their keys. Content is MessagePack, and an owner is a filter's name.
TABLES = {
    "settings": "TEXT",
    "filters": "TEXT",
    "snapshots": "INTEGER",
    "early": "INTEGER",  # readings stamped in the future
    "deliveries": "INTEGER",
    "uncleared": "TEXT",  # retained topics
    "births": "TEXT",  # Sparkplug's
    "unsent": "INTEGER",  # change messages
}


class Put(NamedTuple):
    table: str
    key: str | int
    content: bytes
    owner: str = ""


class Delete(NamedTuple):
    table: str
    where: str
    values: tuple[Any, ...]


Write = Put | Delete | Callable[[sqlite3.Connection], None]


def put(table: str, key: str | int, value: object, owner: str = "") -> Put:
    return Put(table, key, msgspec.msgpack.encode(value), owner)


def delete(table: str, key: str | int) -> Delete:
    return Delete(table, "key = ?", (key,))


def create_tables(connection: sqlite3.Connection) -> None:
    for table, key in TABLES.items():
        connection.execute(
            f"CREATE TABLE {table} (key {key} PRIMARY KEY, owner TEXT NOT NULL, "
            f"checksum INTEGER NOT NULL, content BLOB NOT NULL){' WITHOUT ROWID' * (key == 'TEXT')}"
        )
    history.create(connection)
    connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    connection.execute(f"PRAGMA user_version = {FORMAT}")


def apply(connection: sqlite3.Connection, writes: Iterable[Write]) -> None:
    for write in writes:
        if isinstance(write, Put):
            row = write.key, write.owner, _checksum(write), write.content
            connection.execute(f"REPLACE INTO {write.table} VALUES (?, ?, ?, ?)", row)
        elif isinstance(write, Delete):
            connection.execute(f"DELETE FROM {write.table} WHERE {write.where}", write.values)
        else:
            write(connection)


def read(connection: sqlite3.Connection, table: str) -> Iterator[Put]:
    """Every row, in order. A query for only some could pass over one whose key is damaged."""
    query = f"SELECT key, owner, checksum, content FROM {table} ORDER BY key"
    for key, owner, checksum, content in connection.execute(query):
        row = Put(table, key, content, owner)
        if not isinstance(content, bytes) or checksum != _checksum(row):
            raise sqlite3.DatabaseError(f"a checksum in `{table}` is wrong")
        yield row


def _checksum(row: Put) -> int:
    return zlib.crc32(
        row.content, zlib.crc32(msgspec.msgpack.encode([row.table, row.key, row.owner]))
    )
