"""What commit b8a005b stored opens whole. The expected values were written down by that commit."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from streamfilter.config import load_config
from streamfilter.errors import UserError
from streamfilter.kafka.worker import Worker, entity_key
from streamfilter.mqtt.redelivery import Deliveries
from streamfilter.store import rows
from streamfilter.store.store import Store
from streamfilter.web import views
from tests.support.models import T0, micros
from tests.support.stores import Kept

FOLDER = Path(__file__).with_name("format_1")
CONFIG = load_config(FOLDER / "config.yaml")
EXPECTED = json.loads((FOLDER / "expected.json").read_text())


def assert_has(found, expected):
    """Later releases may add fields."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_has(found[key], value)
    elif isinstance(expected, list):
        for each, value in zip(found, expected, strict=True):
            assert_has(each, value)
    else:
        assert found == expected


@pytest.fixture(params=["stopped", "killed"])
def path(request, tmp_path):
    return Path(shutil.copy(FOLDER / f"{request.param}.sqlite", tmp_path / "store.db"))


@pytest.mark.parametrize("openings", [1, 2])
def test_sqlite(path, openings):
    for _ in range(openings - 1):
        Store(path).database.close()
    with closing(Kept(path, *CONFIG.plans.values())) as kept:
        store, deliveries = kept.store, Deliveries(kept.store.deliveries)
        deliveries.on_connect(session_present=True)
        assert deliveries.expected == {(7, "in/a", 0xA3A6BF43)}
        assert (store.client_id, store.subscriptions) == (EXPECTED["client_id"], ["in/#", "up/#"])
        assert (store.uncleared, kept.obsolete) == (["streamfilter/timed/gone/state"], [])
        for name, expected in EXPECTED["filters"].items():
            bench = kept.benches[name]
            for at, entities in expected["found"].items():
                assert bench.engine.entities.rows.keys() == entities.keys()
                for entity, row in bench.engine.entities.rows.items():
                    view = views.entity(bench.filter, row, micros(T0 + int(at)), with_history=False)
                    assert_has(view, entities[entity])
                    assert view["since"] is None or view["since"] > T0 - 86400
            then = [
                b for t, text, at in EXPECTED["after"] for b in bench.send(t, text.encode(), at)
            ]
            assert_has(then, expected["then"])


def test_a_migration_that_fails_changes_nothing(path, monkeypatch):
    def dump():
        with closing(sqlite3.connect(path)) as connection:
            return [*connection.iterdump(), *connection.execute("PRAGMA user_version")]

    def full_disk(connection, writes):
        raise sqlite3.OperationalError("database or disk is full")

    before = dump()
    monkeypatch.setattr(rows, "apply", full_disk)
    with pytest.raises(UserError, match="disk is full"):
        Store(path)
    assert dump() == before


class State(dict):
    get_bytes, set_bytes = dict.get, dict.__setitem__

    def delete(self, key):
        self.pop(key, None)


def test_kafka():
    saved = json.loads((FOLDER / "kafka.json").read_text())
    states = {
        key: State({name: bytes.fromhex(text) for name, text in state.items()})
        for key, state in saved["state"].items()
    }
    worker, outputs = Worker(CONFIG, CONFIG.kafka), []
    for topic, text, at in EXPECTED["after"]:
        for value in worker.address(text.encode(), topic.encode(), at * 1000, None):
            outputs += worker.update([(value, states[entity_key(value).decode()])])

    def parsed(records):
        return [[t, json.loads(p) if t.endswith("/belief") else str(p)] for t, p in records]

    assert_has(
        parsed((topic, text.decode()) for topic, text in outputs if not topic.endswith("/change")),
        parsed(saved["then"]),
    )
