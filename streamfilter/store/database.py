"""The SQLite file."""

import fcntl
import secrets
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec

from streamfilter.errors import UserError, in_file

FORMAT = 1
APPLICATION_ID = int.from_bytes(b"sflt")

# Every `content` is MessagePack followed by its CRC-32.
_SCHEMA = f"""
BEGIN;
CREATE TABLE settings (key TEXT PRIMARY KEY, content BLOB NOT NULL);
CREATE TABLE filters (name TEXT PRIMARY KEY, content BLOB NOT NULL);
CREATE TABLE pages (filter TEXT, page INTEGER, sequence INTEGER, content BLOB NOT NULL,
                    PRIMARY KEY (filter, page));
CREATE TABLE journal (sequence INTEGER PRIMARY KEY, filter TEXT NOT NULL, content BLOB NOT NULL);
CREATE TABLE deliveries (number INTEGER PRIMARY KEY, content BLOB NOT NULL);
CREATE TABLE uncleared (topic TEXT PRIMARY KEY) WITHOUT ROWID;
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT};
COMMIT;
"""

Statement = tuple[str, tuple[Any, ...]]  # any bytes among its values are a `content`


class Database:
    def __init__(self, path: Path) -> None:
        self.path = path
        with self.reading():
            path.parent.mkdir(parents=True, exist_ok=True)
            self._lock = Path(f"{path.resolve()}.lock").open("a")  # noqa: SIM115
            try:
                fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                self._lock.close()
                raise UserError("is in use by another daemon; give each its own `store`") from None
            self._connection = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
            self._prepare()
            self.client_id = self.setting("client_id", "")
            if not self.client_id:  # MQTT promises only 23 letters and digits
                self.client_id = f"streamfilter{secrets.token_hex(6)[:11]}"
                self.write([set_setting("client_id", self.client_id)])

    def _prepare(self) -> None:
        is_new = not self._ask("SELECT count(*) FROM sqlite_schema")
        if not is_new:
            if self._ask("PRAGMA application_id") != APPLICATION_ID:
                raise UserError("is another program's database; choose another `store`")
            if (found := self._ask("PRAGMA user_version")) != FORMAT:
                raise UserError(f"has format {found}, and this release reads {FORMAT}; upgrade")
            if (verdict := self._ask("PRAGMA quick_check(1)")) != "ok":
                raise sqlite3.DatabaseError(" ".join(verdict.split()))
        if self._ask("PRAGMA journal_mode = WAL") != "wal":
            raise UserError("is on a file system without WAL support; use a local disk")
        for setting in (
            "synchronous = FULL",
            "fullfsync = ON",
            "secure_delete = OFF",
            f"journal_size_limit = {8 * 2**20}",
        ):
            self._connection.execute(f"PRAGMA {setting}")
        if is_new:
            self._connection.executescript(_SCHEMA)

    def _ask(self, question: str) -> Any:
        return self._connection.execute(question).fetchone()[0]

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Report any failure inside as this file's."""
        with in_file(self.path):
            try:
                yield
            except sqlite3.OperationalError as error:
                raise UserError(f"cannot be used: {error}") from None
            except (sqlite3.DatabaseError, msgspec.DecodeError, UnicodeDecodeError) as error:
                raise UserError(
                    f"is damaged ({error}) and has been left as it is. "
                    "Restore a backup, or move it aside to start afresh"
                ) from None

    def rows(self, query: str, *values: Any) -> Iterator[tuple[Any, ...]]:
        for row in self._connection.execute(query, values):
            yield tuple(_unsealed(item) if isinstance(item, bytes) else item for item in row)

    def setting(self, key: str, default: Any) -> Any:
        for (content,) in self.rows("SELECT content FROM settings WHERE key = ?", key):
            return msgspec.msgpack.decode(content)
        return default

    def write(self, statements: list[Statement]) -> None:
        """All or nothing, and synced. After a failure it is safe to call again with the same."""
        execute = self._connection.execute
        if self._connection.in_transaction:
            execute("ROLLBACK")
        execute("BEGIN IMMEDIATE")
        for query, values in statements:
            execute(query, [_sealed(item) if type(item) is bytes else item for item in values])
        execute("COMMIT")

    def size(self) -> int:
        files = (self.path, Path(f"{self.path}-wal"))
        return sum(file.stat().st_size for file in files if file.exists())

    def close(self) -> None:
        self._connection.close()
        self._lock.close()


def set_setting(key: str, value: Any) -> Statement:
    return "REPLACE INTO settings VALUES (?, ?)", (key, msgspec.msgpack.encode(value))


def _sealed(content: bytes) -> bytes:
    return content + zlib.crc32(content).to_bytes(4)


def _unsealed(blob: bytes) -> bytes:
    content = blob[:-4]
    if zlib.crc32(content).to_bytes(4) != blob[-4:]:
        raise sqlite3.DatabaseError("a checksum is wrong")
    return content
