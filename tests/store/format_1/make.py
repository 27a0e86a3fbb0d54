"""How the files here were made. It runs only in a checkout of commit b8a005b, never again here.

PYTHONPATH=. python make.py FOLDER
"""

import json
import random
import sys
from pathlib import Path

from streamfilter.config import load_config
from streamfilter.kafka import Worker, _entity_key
from streamfilter.mqtt.link import Batch
from streamfilter.mqtt.redelivery import Deliveries
from streamfilter.mqtt.session import Receipt
from streamfilter.store import ledger
from streamfilter.store.store import Store
from streamfilter.web import views
from tests.support.models import T0, Bench

folder, rng = Path(sys.argv[1]), random.Random(1)
config = load_config(folder / "config.yaml")
NAMES = ["a", "b", "küche/1", "dead", "quiet", "gone"]


def traffic(start, stop, names):
    for second in range(start, stop, 7):
        name = rng.choice(names)
        reading = {
            "motion": rng.random() < 0.3,
            "lux": rng.choice([1.5, 4, 7.25, None]),
            "door": rng.random() < 0.5,
            "tv": rng.choice(["off", "playing", "paused"]),
            "tag": rng.choice(["alice", "bob"]),
            "camera": [0.6, 0.3, 0.1],
        }
        reading = dict(rng.sample(list(reading.items()), 3))
        stamp = T0 + second - rng.choice([0, 0, 20])
        yield [f"in/{name}", json.dumps(reading | {"t": stamp}), T0 + second]


before = [
    *traffic(0, 400, NAMES),
    ["up/a", "offline", T0 + 400],
    *traffic(401, 700, NAMES[:4]),
    *([f"streamfilter/{name}/gone/reset", "", T0 + 700] for name in config.plans),
    ["up/dead", "offline", T0 + 700],
    ["up/b", "offline", T0 + 701],
    ["up/b", "online", T0 + 702],
    *traffic(703, 760, ["a", "new"]),
]
after = [
    ["in/a", json.dumps({"t": T0 + 720, "motion": True, "lux": 9}), T0 + 761],
    ["in/b", json.dumps({"t": T0, "motion": True}), T0 + 762],
    *traffic(763, 900, ["a", "b", "küche/1", "new", "quiet"]),
]


def send(bench, messages):
    return [b for topic, text, at in messages for b in bench.send(topic, text.encode(), at)]


def looks(bench, at):
    return {
        name: views.entity(bench.filter, row, at * 1e6, with_history=False)
        for name, row in bench.engine.entities.rows.items()
    }


# SQLite. Small sweeps leave the killed store with pages of several ages, and a journal.
ledger.BATCH_COST, ledger.LEAST_BETWEEN_SWEEPS = 0, 70
store = Store(folder / "stopped.sqlite")
benches = {n: Bench(config.plans[n], e) for n, e in store.adopt(config.plans)[0].items()}
deliveries = Deliveries([])
deliveries.admit(Batch(["in/a"], [b"{}"], [False], [7], [False], 0))
receipt = Receipt(None, [], *deliveries.close_record(), 0, {"streamfilter/timed/gone/state": True})
for message in before:
    for bench in benches.values():
        send(bench, [message])
    store.database.write(store.collect(receipt, ["in/#", "up/#"]))
snapshot = store.database._connection.execute
snapshot("VACUUM INTO ?", [str(folder / "killed.sqlite")])
store.database.write(store.collect(receipt, ["in/#", "up/#"], fold=True))
snapshot("VACUUM")
store.database.close()
(folder / "stopped.sqlite.lock").unlink()
expected = {"client_id": store.database.client_id, "after": after, "filters": {}}
for name, bench in benches.items():
    expected["filters"][name] = {
        "found": {at: looks(bench, T0 + at) for at in (760, 1100)},
        "then": send(bench, after),
    }


class State(dict):
    get_bytes, set_bytes = dict.get, dict.__setitem__

    def delete(self, key):
        self.pop(key, None)


def work(messages):
    outputs = []
    for topic, text, at in messages:
        for value in worker.address(text.encode(), topic.encode(), at * 1000, None):
            key = _entity_key(value).decode()
            outputs += worker.update(value, states.setdefault(key, State()))
    return [[topic, payload.decode()] for topic, payload in outputs]


worker, states = Worker(config, config.kafka), {}
work(before)
blobs = {key: {k: v.hex() for k, v in state.items()} for key, state in states.items()}
(folder / "kafka.json").write_text(json.dumps({"state": blobs, "then": work(after)}) + "\n")
(folder / "expected.json").write_text(json.dumps(expected) + "\n")
