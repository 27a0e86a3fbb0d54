"""What the first release of format 2 stored opens whole. That release wrote the expected values."""

import json
import shutil
from contextlib import closing
from pathlib import Path

from streamfilter.config import load_config
from streamfilter.kafka.worker import Worker, entity_key
from streamfilter.web import views
from tests.store.test_format_1 import State, assert_has
from tests.support.models import T0
from tests.support.stores import Kept, everything

FOLDER = Path(__file__).with_name("format_2")
CONFIG = load_config(FOLDER / "config.yaml")


def from_the_reading(written):
    """The expected `until` is from the start of a step, which takes 10 seconds."""
    for levels in written.get("until", {}).values():
        levels.update({key: left and left - written["time"] % 10 for key, left in levels.items()})
    return written


EXPECTED = json.loads((FOLDER / "expected.json").read_text(), object_hook=from_the_reading)


def test_sqlite_with_its_held_writes_and_history(tmp_path):
    for ending in ("", "-held"):
        shutil.copy(FOLDER / f"killed.sqlite{ending}", tmp_path / f"store.db{ending}")
    with closing(Kept(path := tmp_path / "store.db", *CONFIG.plans.values())) as kept:
        for name, expected in EXPECTED["filters"].items():
            bench = kept.benches[name]
            assert_has(everything(bench, T0 + 900), expected["found"])
            readings = views.past(path, name, "b", 0, only_changes=False)[0]["readings"]
            assert json.dumps(readings) == json.dumps(expected["readings"])  # as text, for NaN
            then = [
                b for t, text, at in EXPECTED["after"] for b in bench.send(t, text.encode(), at)
            ]
            assert_has(then, expected["then"])


def test_kafka():
    worker, states = Worker(CONFIG, CONFIG.kafka), {}
    for key, state in EXPECTED["kafka"]["state"].items():
        states[key] = State({name: bytes.fromhex(text) for name, text in state.items()})
    batch = [
        (value, states.setdefault(entity_key(value).decode(), State()))
        for topic, text, at in EXPECTED["after"]
        for value in worker.address(text.encode(), topic.encode(), at * 1000, None)
    ]
    then = [
        [topic, json.loads(p)] for topic, p in worker.update(batch) if topic.endswith("/belief")
    ]
    assert_has(then, EXPECTED["kafka"]["then"])
