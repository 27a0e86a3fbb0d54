"""Workers on a state store of dicts, with no cluster."""

import json
from collections import defaultdict

import pytest

from streamfilter.config import load_config
from streamfilter.kafka import worker as module
from streamfilter.kafka.worker import Worker, entity_key
from tests.store.test_format_1 import State
from tests.support.models import T0, UMBRELLA


@pytest.fixture
def config(tmp_path):
    entry = {"model": UMBRELLA, "inputs": [{"topic": "in", "each": ".", "entity": "{key}"}]}
    kafka = {"servers": "unused", "input": "in", "output": "out"}
    (tmp_path / "c.yaml").write_text(json.dumps({"kafka": kafka, "filters": {"f": entry}}))
    return load_config(tmp_path / "c.yaml")


def steps(worker, states, names):
    payload = json.dumps({name: {"umbrella": True} for name in names}).encode()
    values = worker.address(payload, b"in", T0 * 1000, None)
    records = worker.update([(value, states[entity_key(value)]) for value in values])
    return [json.loads(text)["step"] for topic, text in records if topic.endswith("/belief")]


def test_an_entity_that_has_been_with_another_worker_is_read_again(config):
    states, workers = defaultdict(State), [Worker(config, config.kafka) for _ in range(2)]
    assert [steps(workers[i], states, "ab") for i in (0, 0, 1, 0)] == [[n, n] for n in range(1, 5)]


def test_entities_beyond_those_in_memory_keep_their_beliefs(config, monkeypatch):
    monkeypatch.setattr(module, "RESIDENTS", 2)
    states, worker = defaultdict(State), Worker(config, config.kafka)
    assert [steps(worker, states, names) for names in ("ab", "cd", "ac")] == [
        [1, 1],
        [1, 1],
        [2, 2],
    ]
    assert sorted(worker.monitor.pipeline.filters["f"].engine.entities.rows) == ["a", "c"]
