"""The store's files: opening, checking, locking and replacing them."""

import fcntl
import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import msgspec

from streamfilter.errors import UserError, in_file
from streamfilter.store.rows import APPLICATION_ID, FORMAT


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Report any failure inside as this file's."""
    with in_file(path):
        try:
            yield
        except sqlite3.OperationalError as error:
            raise UserError(f"cannot be used: {error}") from None
        except (sqlite3.DatabaseError, msgspec.DecodeError, UnicodeDecodeError) as error:
            raise UserError(
                f"is damaged ({error}) and has been left as it is. "
                "Use `streamfilter restore` with a backup, or move it aside to start afresh"
            ) from None


def lock(path: Path) -> IO[str]:
    """The store is ours until the result is closed."""
    path.parent.mkdir(parents=True, exist_ok=True)
    file = Path(f"{path.resolve()}.lock").open("a")  # noqa: SIM115
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        raise UserError(
            "is in use by another daemon; stop that one, or give each its own `store`"
        ) from None
    return file


def connect(path: Path, mode: str = "rw") -> sqlite3.Connection:
    uri = f"{path.resolve().as_uri()}?mode={mode}"
    return sqlite3.connect(uri, uri=True, isolation_level=None, check_same_thread=False)


def ask(connection: sqlite3.Connection, question: str) -> Any:
    return connection.execute(question).fetchone()[0]


def checked_format(connection: sqlite3.Connection) -> int:
    """Of a store whose structure is sound."""
    if not ask(connection, "SELECT count(*) FROM sqlite_schema"):
        raise sqlite3.DatabaseError("it is empty")
    if ask(connection, "PRAGMA application_id") != APPLICATION_ID:
        raise UserError("is another program's database; choose another `store`")
    found: int = ask(connection, "PRAGMA user_version")
    if not 1 <= found <= FORMAT:
        raise UserError(f"has format {found}, and this release reads up to {FORMAT}; upgrade")
    if (verdict := ask(connection, "PRAGMA integrity_check(1)")) != "ok":
        raise sqlite3.DatabaseError(" ".join(verdict.split()))
    return found


def draft_of(path: Path) -> Path:
    """A free name, for a file that must appear whole or not at all."""
    draft = Path(f"{path.resolve()}.draft")
    for ending in ("", "-journal", "-wal", "-shm"):
        Path(f"{draft}{ending}").unlink(missing_ok=True)
    return draft


def install(draft: Path, path: Path) -> None:
    """SQLite would replay the old file's log onto the new one, so that goes too."""
    path = path.resolve()
    for ending in ("-wal", "-shm", "-held"):
        Path(f"{path}{ending}").unlink(missing_ok=True)
    sync(draft)
    draft.replace(path)
    sync(path.parent)


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
