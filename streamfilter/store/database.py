"""The SQLite file, open for one daemon."""

import logging
import secrets
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from streamfilter.errors import UserError
from streamfilter.history import tables as history
from streamfilter.store import files, rows
from streamfilter.store.held import Held
from streamfilter.store.rows import FORMAT, Put, Write

log = logging.getLogger(__name__)

_SETTINGS = (
    "synchronous = FULL",
    "fullfsync = ON",
    "secure_delete = OFF",
    "journal_size_limit = 16777216",
    "wal_autocheckpoint = 4000",
    "cache_size = -16000",
)


class Database:
    def __init__(self, path: Path) -> None:
        self.path = path
        with files.reading(path), ExitStack() as opened:
            opened.enter_context(files.lock(path))
            if not path.exists():
                _create(path)
            self._connection = connection = opened.enter_context(closing(files.connect(path)))
            found = files.checked_format(connection)
            if files.ask(connection, "PRAGMA journal_mode = WAL") != "wal":
                raise UserError("is on a file system without WAL support; use a local disk")
            for setting in _SETTINGS:
                connection.execute(f"PRAGMA {setting}")
            if found < FORMAT:
                from streamfilter.store.format_1 import migrate

                migrate(connection)
                log.info("%s has been upgraded to format %d", path, FORMAT)
            connection.execute("SELECT * FROM sqlite_schema")  # the first read makes the log's file
            self.held = opened.enter_context(closing(Held(path, connection)))
            self._files = [path.resolve(), Path(f"{path.resolve()}-wal"), self.held.path]
            self._inodes = [file.stat().st_ino for file in self._files]
            if self.held.writes:
                self.write(self.held.take())
            self.close = opened.pop_all().close

    def read(self, table: str) -> Iterator[Put]:
        return rows.read(self._connection, table)

    def kept_in_history(self, name: str) -> set[str]:
        return history.entities_of(self._connection, name)

    def write(self, writes: list[Write]) -> None:
        """All or nothing, and synced. After a failure it is safe to call again with the same."""
        execute = self._connection.execute
        if self._connection.in_transaction:
            execute("ROLLBACK")
        execute("BEGIN IMMEDIATE")
        rows.apply(self._connection, writes)
        self._check_still_there()
        execute("COMMIT")

    def sync_held(self) -> bool:
        """Returns whether it worked. If not, the system may have dropped them, so commit them."""
        with suppress(OSError, sqlite3.Error):
            self._check_still_there()
            self.held.sync()
            return True
        return False

    def _check_still_there(self) -> None:
        """SQLite goes on writing to a file that has no name, and that no restart will find."""
        for file, inode in zip(self._files, self._inodes, strict=True):
            try:
                found = file.stat()
            except FileNotFoundError:
                found = None
            if not found or found.st_ino != inode or (file == self._files[0] and not found.st_size):
                raise sqlite3.OperationalError(f"{file.name} was deleted, emptied or replaced")

    def size(self) -> int:
        return sum(file.stat().st_size for file in self._files if file.exists())

    def shrink(self) -> None:
        self._connection.execute("VACUUM")


def _create(path: Path) -> None:
    """In one move, so that an empty store is always a damaged one."""
    draft = files.draft_of(path)
    with closing(files.connect(draft, "rwc")) as connection:
        connection.execute("BEGIN")
        rows.create_tables(connection)
        client_id = f"streamfilter{secrets.token_hex(6)[:11]}"  # MQTT promises only 23 characters
        rows.apply(connection, [rows.put("settings", "client_id", client_id)])
        connection.execute("COMMIT")
    files.install(draft, path)
    log.info("there was no store at %s, so every belief starts afresh", path)
