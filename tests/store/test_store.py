import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest

from streamfilter.errors import UserError
from streamfilter.mqtt.session import Receipt
from streamfilter.store import ledger
from streamfilter.store.store import Store
from tests.support.models import ROOM, T0, UMBRELLA, Bench, plan
from tests.support.processes import ROOT

NOTHING = Receipt(None, [], 0, None, 0, {})
STAMPED = [{"topic": "in/{entity}", "time": "t"}]


class Kept:
    def __init__(self, path, filter_plan):
        self.store = Store(path)
        engines, self.obsolete = self.store.adopt({filter_plan.name: filter_plan})
        self.bench = Bench(filter_plan, engines[filter_plan.name])

    def commit(self, fold=False):
        self.store.database.write(self.store.collect(NOTHING, [], fold=fold))

    def close(self):
        self.store.database.close()


def everything(bench, at):
    return {name: bench.look(name, at) for name in bench.engine.entities.rows}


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
    monkeypatch.setattr(ledger, "PAGE_ROWS", 4)
    monkeypatch.setattr(ledger, "BATCH_COST", 0)
    monkeypatch.setattr(ledger, "LEAST_BETWEEN_SWEEPS", 20)
    random, unbroken = np.random.default_rng(0), Bench(filter_plan)
    kept = Kept(tmp_path / "store.db", filter_plan)
    for second in range(0, 3000, 10):
        messages = list(traffic(random, second))
        assert kept.bench.send_all(messages, T0 + second) == unbroken.send_all(
            messages, T0 + second
        )
        if random.random() < 0.7:
            kept.commit(fold=random.random() < 0.03)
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
    journal = []
    with closing(Kept(tmp_path / "store.db", plan())) as kept:
        for _ in range(200):
            kept.bench.send_all([(f"in/{i}", b'{"umbrella":true}', False) for i in range(2000)])
            kept.commit()
            journal += kept.store.database.rows("SELECT count(*) FROM journal")
    assert max(journal) < (30,)
    assert (tmp_path / "store.db").stat().st_size < 3 * 2**20


def filled(path):
    with closing(Kept(path, plan())) as kept:
        kept.bench.send_all([(f"in/{i}", {"umbrella": True}, False) for i in range(500)])
        kept.commit(fold=True)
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
        Store(path)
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
    with (
        closing(Store(tmp_path / "a.db").database) as a,
        closing(Store(tmp_path / "b.db").database) as b,
    ):
        assert a.client_id != b.client_id
        assert [*a.rows("PRAGMA synchronous"), *a.rows("PRAGMA journal_mode")] == [(2,), ("wal",)]
        with pytest.raises(UserError, match="in use"):
            Store(tmp_path / "a.db")


def test_format_1_opens_whole(tmp_path):
    """The file has a page and a journal entry. It must never be made again."""
    path = shutil.copy(ROOT / "tests/store/format-1.sqlite", tmp_path / "store.db")
    filter_plan = plan(ROOM, STAMPED, lag=2)
    unbroken = Bench(filter_plan)
    for second in (0, 200):
        unbroken.send_all(format_1_messages(second), T0 + second)
    with closing(Kept(path, filter_plan)) as kept:
        for bench in (kept.bench, unbroken):
            bench.send("in/a", {"t": T0 + 150, "motion": False}, T0 + 201)
        assert everything(kept.bench, T0 + 260) == everything(unbroken, T0 + 260)


def format_1_messages(second):
    return [(f"in/{name}", {"t": T0 + second, "motion": name == "a"}, False) for name in "ab"]
