"""Copies of the store."""

import os
import shutil
import sqlite3
import stat
from collections import defaultdict
from contextlib import closing, suppress
from itertools import chain
from pathlib import Path

from msgspec.msgpack import decode

from streamfilter.errors import UserError, in_file
from streamfilter.store import files, held, rows
from streamfilter.store.entry import Entry
from streamfilter.store.journal import names_in


def back_up(store: Path, target: Path) -> None:
    """It takes no lock, and sees the store as of one commit, so a daemon may be writing."""
    with in_file(target):
        if target.exists() and not _is_store(target):
            raise UserError("is not a backup, and would be overwritten; choose another name")
        if target.exists() and store.exists() and target.samefile(store):
            raise UserError("is the store itself; choose another name")
        if not target.parent.is_dir():
            raise UserError("its folder does not exist")
        draft = files.draft_of(target)
    _copy(store, draft)
    with in_file(target):
        files.install(draft, target)


def restore(backup: Path, store: Path) -> Path | None:
    """Returns where the store that was there has been put."""
    with in_file(store), files.lock(store):
        draft, replaced = files.draft_of(store), Path(f"{store.resolve()}.replaced")
        _copy(backup, draft)
        if had_store := store.exists():
            shutil.copymode(store, draft)
            _clear_strangers(store, draft)
        if os.geteuid() == 0:  # under sudo, the store must stay the daemon's
            owner = (store if had_store else store.parent).stat()
            for path in (draft, f"{store.resolve()}.lock"):
                os.chown(path, owner.st_uid, owner.st_gid)
        for ending in ("", "-wal", "-held") if had_store else ():
            Path(f"{replaced}{ending}").unlink(missing_ok=True)
            if (old := Path(f"{store.resolve()}{ending}")).exists():
                shutil.copy(old, f"{replaced}{ending}")
        files.install(draft, store)
    return replaced if had_store else None


def _copy(source: Path, draft: Path) -> None:
    """The copy is checked, and marked as one: the broker has forgotten what came after it."""
    with files.reading(source):
        source.stat()  # for its error
        records = held.read(source)  # first, so that a commit in between loses nothing
        try:
            with closing(files.connect(source)) as connection:
                connection.execute("VACUUM INTO ?", [str(draft)])
            draft.chmod(source.stat().st_mode | stat.S_IWUSR)
            with closing(files.connect(draft)) as connection:
                if files.checked_format(connection) == rows.FORMAT:
                    for table in rows.TABLES:
                        all(rows.read(connection, table))
                    writes = held.following(connection, records)
                    rows.apply(connection, [*writes, rows.put("settings", "is_copy", True)])
        except BaseException:
            draft.unlink(missing_ok=True)
            raise


def _clear_strangers(store: Path, draft: Path) -> None:
    """Have the daemon clear the retained topics of entities that the backup does not know."""
    with suppress(UserError):  # the store may be damaged, and then its entities are unknown
        topics = _retained_topics(store) - _retained_topics(draft)
        with files.reading(draft), closing(files.connect(draft)) as connection:
            if files.ask(connection, "PRAGMA user_version") == rows.FORMAT:
                connection.execute("BEGIN")
                rows.apply(connection, [rows.put("uncleared", topic, None) for topic in topics])
                connection.execute("COMMIT")


def _retained_topics(path: Path) -> set[str]:
    with files.reading(path), closing(files.connect(path, "ro")) as connection:
        if files.checked_format(connection) != rows.FORMAT:
            return set()
        waiting = [w for w in held.following(connection, held.read(path)) if type(w) is rows.Put]
        stored = (rows.read(connection, table) for table in ("filters", "snapshots", "uncleared"))
        entries: dict[str, Entry] = {}
        names, topics = defaultdict[str, dict[int, str]](dict), set[str]()
        for row in chain(*stored, waiting):
            if row.table == "filters":
                entries[str(row.key)] = decode(row.content, type=Entry)
            elif row.table == "snapshots":
                names[row.owner] |= names_in(row.content)
            elif row.table == "uncleared":
                topics.add(str(row.key))
    for name, entry in entries.items():
        living = list(filter(None, names[name].values()))
        topics.update(entry.destination.retained_topics(living) if entry.destination else ())
    return topics


def _is_store(path: Path) -> bool:
    try:
        with closing(files.connect(path, "ro")) as connection:
            return bool(files.ask(connection, "PRAGMA application_id") == rows.APPLICATION_ID)
    except sqlite3.Error:
        return False
