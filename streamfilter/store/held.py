"""Small writes wait in a file beside the store, and go into SQLite together.

A commit of one reading writes half a dozen pages, and this file one. Each record names the commit
that it follows, by a token in the store, and counts only after that one.
"""

import fcntl
import os
import secrets
import sqlite3
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from msgspec.msgpack import decode, encode

from streamfilter.history import tables as history
from streamfilter.store import files, rows
from streamfilter.store.rows import Delete, Put, Write

MOST_BYTES = 2**16
_KINDS: dict[str, Any] = {"put": Put, "delete": Delete, "history": history.Recent}
_NAMES = {kind: name for name, kind in _KINDS.items()}
_HEAD = struct.Struct("<II")  # a record's length and checksum
_TOKEN = "held_after"


class Held:
    def __init__(self, store: Path, connection: sqlite3.Connection) -> None:
        """`writes` starts with what an earlier run left."""
        self.writes, self.path = following(connection, read(store)), path_of(store)
        self.path.touch(store.stat().st_mode & 0o666)
        files.sync(self.path.parent)
        self._file = self.path.open("r+b", 0)
        self._token, self._size = b"", 0

    def add(self, writes: list[Write]) -> bool:
        """Returns whether they are in the file, and so safe from a kill. If not, commit them."""
        self.writes += writes
        if not (self._token and all(type(write) in _NAMES for write in writes)):
            return False
        if sum(len(getattr(write, "content", b"")) for write in writes) > MOST_BYTES - self._size:
            return False
        record = encode([self._token, [(_NAMES[type(write)], write) for write in writes]])
        framed = _HEAD.pack(len(record), zlib.crc32(record)) + record
        with suppress(OSError):  # the file is written over, so that syncing changes no length
            if os.pwrite(self._file.fileno(), framed, self._size) == len(framed):
                self._size += len(framed)
                return True
        return False

    def sync(self) -> None:
        """On macOS only this call reaches the disk itself."""
        if full_sync := getattr(fcntl, "F_FULLFSYNC", None):
            fcntl.fcntl(self._file, full_sync)
        else:
            os.fdatasync(self._file)

    def take(self) -> list[Write]:
        """For a commit, which must be over before any more are added."""
        writes, self.writes = self.writes, []
        if self._size or not self._token:
            self._token, self._size = secrets.token_bytes(8), 0
            writes.append(rows.put("settings", _TOKEN, self._token))
        return writes

    def close(self) -> None:
        self._file.close()


def path_of(store: Path) -> Path:
    return Path(f"{store.resolve()}-held")


def read(store: Path) -> list[tuple[bytes, list[Write]]]:
    """The records up to the first that is torn."""
    content = path_of(store).read_bytes() if path_of(store).exists() else b""
    records, start = [], _HEAD.size
    while start < len(content):
        length, checksum = _HEAD.unpack_from(content, start - _HEAD.size)
        if not length or zlib.crc32(record := content[start : start + length]) != checksum:
            break
        token, writes = decode(record)
        records.append((token, [_KINDS[kind](*fields) for kind, fields in writes]))
        start += length + _HEAD.size
    return records


def following(
    connection: sqlite3.Connection, records: list[tuple[bytes, list[Write]]]
) -> list[Write]:
    """The writes that the store lacks."""
    settings = rows.read(connection, "settings") if records else ()
    tokens = [decode(row.content) for row in settings if row.key == _TOKEN]
    return [write for token, writes in records if token in tokens for write in writes]


@contextmanager
def history_in(store: Path) -> Iterator[sqlite3.Connection]:
    """To read it as of one moment, with what is held, while a daemon may be writing."""
    records = read(store)  # first, so that a commit in between loses nothing
    with history.snapshot(files.connect(store)) as connection:
        if files.ask(connection, "PRAGMA user_version") == rows.FORMAT:
            writes = following(connection, records)
            history.see_too(connection, [w for w in writes if isinstance(w, history.Recent)])
        yield connection
