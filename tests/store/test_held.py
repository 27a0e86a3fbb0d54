from contextlib import closing
from unittest.mock import Mock

from streamfilter.store.database import Database
from streamfilter.store.held import Held, path_of
from streamfilter.store.rows import delete, put


def topics(path):
    with closing(Database(path)) as database:
        return [row.key for row in database.read("uncleared")]


def holding(path, *records):
    database = Database(path)
    database.write(database.held.take())
    assert all(database.held.add([write]) for write in records)
    return database


def test_a_torn_file_gives_the_records_before_the_tear(tmp_path):
    found = []
    for length in range(0, 150, 7):
        path = tmp_path / f"{length}.db"
        holding(path, *(put("uncleared", name, None) for name in "abc")).close()
        path_of(path).write_bytes(path_of(path).read_bytes()[:length].ljust(200, b"\0"))
        found.append("".join(topics(path)))
    assert list(dict.fromkeys(found)) == ["", "a", "ab", "abc"]


def test_what_has_been_committed_is_not_applied_again(tmp_path):
    with closing(holding(tmp_path / "store.db", put("uncleared", "a", None))) as database:
        database.write([*database.held.take(), delete("uncleared", "a")])
    assert topics(tmp_path / "store.db") == []


def test_a_sync_that_fails_is_not_taken_for_one(tmp_path, monkeypatch):
    with closing(holding(tmp_path / "store.db", put("uncleared", "a", None))) as database:
        assert database.sync_held()
        monkeypatch.setattr(Held, "sync", Mock(side_effect=OSError))
        assert not database.sync_held()
