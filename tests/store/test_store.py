import json
import os
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from streamfilter.engine.records import Record
from streamfilter.errors import UserError
from streamfilter.mqtt.session import Receipt
from streamfilter.store import journal
from streamfilter.store.files import ask
from streamfilter.store.rows import Delete, put
from streamfilter.store.store import Store
from tests.support.models import ROOM, T0, UMBRELLA, Bench, config, plan
from tests.support.stores import Kept, everything

STAMPED = [{"topic": "in/{entity}", "time": "t"}]


def traffic(random, second, entities=60):
    for _ in range(random.integers(1, 30)):
        name, value = f"e{random.integers(entities)}", bool(random.integers(2))
        if random.random() < 0.05:
            yield f"streamfilter/f/{name}/reset", b"", False
        else:
            reading = {
                "t": T0 + second - int(random.integers(150)),
                "motion": value,
                "umbrella": value,
            }
            yield f"in/{name}", reading, random.random() < 0.1


@pytest.mark.parametrize("filter_plan", [plan(UMBRELLA), plan(ROOM), plan(ROOM, STAMPED, lag=2)])
def test_reopening_at_any_commit_equals_never_stopping(tmp_path, monkeypatch, filter_plan):
    monkeypatch.setattr(journal, "PIECE_BYTES", 1500)
    monkeypatch.setattr(journal, "LEAST_BETWEEN_SWEEPS", 0)
    random, unbroken = np.random.default_rng(0), Bench(filter_plan)
    kept = Kept(tmp_path / "store.db", filter_plan)
    for second in range(0, 3000, 10):
        messages = list(traffic(random, second))
        assert kept.bench.send_all(messages, T0 + second) == unbroken.send_all(
            messages, T0 + second
        )
        if random.random() < 0.05:
            for bench in (kept.bench, unbroken):
                bench.outage(T0 + second + 1, T0 + second + 9, kept=False)
        if random.random() < 0.7:
            kept.commit()
            if random.random() < 0.15:
                kept.close()
                kept = Kept(tmp_path / "store.db", filter_plan)
                assert everything(kept.bench, T0 + second) == everything(unbroken, T0 + second)
    kept.close()


def test_sensors_listed_in_another_order_keep_their_values(tmp_path):
    sensors = [
        ("temp", {"type": "gaussian", "mean": [40, 90], "sd": [5, 5], "hold": "1h"}),
        ("rpm", {"type": "gaussian", "mean": [1500, 100], "sd": [99, 99], "hold": "1h"}),
    ]
    machine = {"states": ["healthy", "failing"], "step": "10s", "dwell": ["9d", "1d"]}
    for order in (1, -1, -1, 1):
        filter_plan = plan(machine | {"sensors": dict(sensors[::order])})
        with closing(Kept(tmp_path / "store.db", filter_plan)) as kept:
            if not kept.bench.engine.entities:
                kept.bench.send("in/e", {"temp": 40, "rpm": 1500})
            kept.commit()
            assert kept.bench.look("e", T0 + 60)["belief"] == {"healthy": 1, "failing": 0}


def test_its_size_follows_entities_not_messages(tmp_path):
    with closing(Kept(tmp_path / "store.db", plan())) as kept:
        for _ in range(200):
            kept.bench.send_all([(f"in/{i}", b'{"umbrella":true}', False) for i in range(2000)])
            kept.commit()
    assert (tmp_path / "store.db").stat().st_size < 3 * 2**20


def filled(path):
    with closing(Kept(path, plan())) as kept:
        kept.bench.send_all([(f"in/{i}", {"umbrella": True}, False) for i in range(500)])
        kept.commit()
    return path


def test_a_dropped_filter_keeps_its_beliefs_and_clears_its_topics(tmp_path):
    path = filled(tmp_path / "store.db")
    with closing(Kept(path, plan(name="other"))) as kept:
        assert "streamfilter/f/7/state" in kept.obsolete
        kept.commit()
    with closing(Kept(path, plan())) as kept:
        assert (kept.bench.look("7", T0)["belief"]["rain"], kept.obsolete) == (0.818182, [])


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"",
        lambda content: b"not a database" * 100,
        lambda content: content[: len(content) // 2],
        lambda content: content[:-5000] + b"\x55" * 8 + content[-4992:],
        lambda content: content[:4096] + bytes(8192) + content[12288:],
    ],
)
def test_damage_is_reported_and_left_alone(tmp_path, damage):
    path = filled(tmp_path / "store.db")
    path.write_bytes(damaged := damage(path.read_bytes()))
    with pytest.raises(UserError, match=r"store\.db: is damaged"):
        Kept(path, plan())
    assert path.read_bytes() == damaged


@pytest.mark.parametrize(
    ("pragma", "message"),
    [("user_version = 99", "upgrade"), ("application_id = 1", "another program")],
)
def test_a_newer_or_foreign_file_is_refused(tmp_path, pragma, message):
    path = filled(tmp_path / "store.db")
    with closing(sqlite3.connect(path)) as connection:
        connection.execute(f"PRAGMA {pragma}")
    with pytest.raises(UserError, match=message):
        Store(path)


def test_it_is_locked_synced_and_has_an_identity_of_its_own(tmp_path):
    a, b = Store(tmp_path / "a.db"), Store(tmp_path / "b.db")
    with closing(a.database), closing(b.database):
        assert a.client_id != b.client_id
        asked = [
            ask(a.database._connection, f"PRAGMA {p}") for p in ("synchronous", "journal_mode")
        ]
        assert asked == [2, "wal"]
        with pytest.raises(UserError, match="in use"):
            Store(tmp_path / "a.db")


def test_a_flipped_bit_is_reported_or_harmless(tmp_path):
    plans, path = [plan(ROOM, STAMPED), plan(name="g")], tmp_path / "store.db"

    def contents():
        with closing(Kept(path, *plans)) as kept:
            store = kept.store
            said = (
                store.client_id,
                store.heard_until,
                store.deliveries,
                store.uncleared,
                store.entries,
            )
            return (
                said,
                dict(store.early._kept),
                [everything(b, T0 + 99) for b in kept.benches.values()],
            )

    with closing(Kept(path, *plans, plan(name="e"))) as kept:
        for second in (0, 10, 10**6):
            for bench in kept.benches.values():
                bench.send(f"in/{second}", {"t": T0 + second, "motion": 1, "umbrella": 1})
            kept.commit(T0, Receipt(None, [], 1, b"\x91\x01", 0, {"a/b": True}))
        kept.adopt(*plans)
        kept.commit(T0)
    whole, expected, reported = path.read_bytes(), contents(), 0
    used = [i for i in range(len(whole)) if any(whole[max(i - 2, 0) : i + 3])]
    random = np.random.default_rng(0)
    for place in random.choice(used, int(os.environ.get("STREAMFILTER_FLIPS", 400))):
        damaged = bytearray(whole)
        damaged[place] ^= 1 << int(random.integers(8))
        path.write_bytes(damaged)
        try:
            assert contents() == expected, place
        except UserError:
            reported += 1
    assert reported > 200


@pytest.mark.parametrize("ending", ["", "-wal"])
def test_nothing_is_committed_to_a_file_that_is_gone(tmp_path, ending):
    with closing(Kept(path := filled(tmp_path / "store.db"), plan())) as kept:
        Path(f"{path}{ending}").unlink()
        kept.bench.send("in/a", {"umbrella": True})
        with pytest.raises(sqlite3.OperationalError, match="was deleted"):
            kept.commit()


def test_a_field_can_be_added_without_a_migration(tmp_path):
    class Older(Record):
        steps: int
        retired: float
        current: int

    path = filled(tmp_path / "store.db")
    with closing(Kept(path, plan())) as kept:
        expected, entities = everything(kept.bench, T0), kept.bench.engine.entities
        tracks = entities.arrays["tracks"]
        older = Older.table(
            len(tracks), steps=tracks["steps"][:, 0], current=tracks["current"][:, 0]
        )
        entities.arrays["tracks"] = older[:, None]
        entities.layout.fields["tracks"] = [
            (name, older.dtype[name].str) for name in older.dtype.names
        ]
        entities.note_change(entities.living())
        kept.store.database.write(
            [Delete("snapshots", "1", ()), put("filters", "f", kept.store.entries["f"])]
        )
        kept.commit()
    for _ in range(2):
        with closing(Kept(path, plan())) as kept:
            assert everything(kept.bench, T0) == {
                name: b | {"surprise": 0, "since": None} for name, b in expected.items()
            }
            kept.commit()


def test_a_dropped_filter_is_not_loaded_and_can_be_purged(run, tmp_path):
    path = filled(tmp_path / "streamfilter.db")
    Path("c.yaml").write_text(json.dumps({"filters": {"g": config("")["filters"]["f"]}}))
    assert "run the daemon once" in run("purge", "c.yaml", "f", status=2)
    for _ in range(2):
        with closing(Kept(path, plan(name="g"))) as kept:
            kept.commit()
            assert list(kept.store._journals) == ["g"]
    size = path.stat().st_size
    run("purge", "c.yaml", "f")
    assert path.stat().st_size < size * 0.6
    with closing(Kept(path, plan())) as kept:
        assert len(kept.bench.engine.entities) == 0


@pytest.mark.parametrize(
    "meanwhile", [plan(ROOM, name="other"), plan(ROOM, [{"topic": "moved/{entity}"}])]
)
def test_a_hold_ends_when_its_topic_is_no_longer_listened_to(tmp_path, meanwhile):
    with closing(Kept(tmp_path / "store.db", plan(ROOM))) as kept:
        kept.bench.send("in/e", {"motion": True})
        kept.commit(T0 + 60)
        kept.adopt(meanwhile)
        kept.commit(T0 + 120)
        kept.adopt(plan(ROOM))
        assert kept.bench.look("e", T0 + 7200)["state"] == "empty"


def test_renaming_one_rooms_topic_ends_only_its_own_holds(tmp_path):
    def rooms(*topics):
        return plan(ROOM, [{"topic": t, "entity": e} for t, e in zip(topics, "ab", strict=True)])

    with closing(Kept(tmp_path / "store.db", rooms("a", "b"))) as kept:
        kept.bench.send_all([(topic, {"motion": True}, False) for topic in "ab"])
        kept.commit(T0 + 60)
        kept.adopt(rooms("moved", "b"))
        assert [kept.bench.look(e, T0 + 7200)["state"] for e in "ab"] == ["empty", "occupied"]


def test_readings_from_the_future_are_kept_across_a_restart(tmp_path):
    for step in (0, 3600, 3600):
        with closing(Kept(tmp_path / "store.db", plan(UMBRELLA, STAMPED))) as kept:
            if step:
                kept.bench.pipeline.step_clock(step * 1e6, (T0 + step) * 1e6)
                assert kept.bench.look("e", T0 + step)["belief"]["rain"] == 0.818182
            else:
                kept.bench.send("in/e", {"t": T0 + 3600, "umbrella": True})
            kept.commit()
    assert not kept.store.early._kept
