"""How the files here were made, by the release that brought format 2. Never run it again.

python -m tests.store.format_2.make
"""

import json
import shutil
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from streamfilter.config import load_config
from streamfilter.history.keeper import Keeper
from streamfilter.kafka.worker import Worker, entity_key
from streamfilter.web import views
from tests.store.test_format_1 import EXPECTED, State
from tests.support.models import T0, micros
from tests.support.stores import Kept, everything

FOLDER = Path(__file__).parent
config, (before, after) = (
    load_config(FOLDER / "config.yaml"),
    (EXPECTED["after"][:14], EXPECTED["after"][14:]),
)
expected = {"after": after, "filters": {}}

with (
    TemporaryDirectory() as folder,
    closing(Kept(path := Path(folder, "store.db"), *config.plans.values())) as kept,
):
    database, keeper = kept.store.database, Keeper(lambda name: set())
    keeper.adopt(config.history, {n: b.engine for n, b in kept.benches.items()}, micros(T0))
    for count, (topic, text, at) in enumerate(before):
        for bench in kept.benches.values():
            send = bench.pipeline._send
            bench.pipeline._send = keeper.note
            bench.send(topic, text.encode(), at)
            bench.pipeline._send = send
        writes = kept.store.changes({}) + keeper.added(micros(at))
        if count < 10:  # the rest stay in the file of held writes, as after a kill
            database.write([*database.held.take(), *writes, *keeper.chores(micros(at))])
        else:
            assert database.held.add(writes)
    database._connection.execute("VACUUM INTO ?", [str(FOLDER / "killed.sqlite")])
    shutil.copy(database.held.path, FOLDER / "killed.sqlite-held")
    for name, bench in kept.benches.items():
        expected["filters"][name] = {
            "found": everything(bench, T0 + 900),
            "readings": views.past(path, name, "b", 0, only_changes=False)["readings"],
            "then": [b for topic, text, at in after for b in bench.send(topic, text.encode(), at)],
        }

worker, states = Worker(config, config.kafka), {}


def work(messages):
    values = [
        v
        for t, text, at in messages
        for v in worker.address(text.encode(), t.encode(), at * 1000, None)
    ]
    batch = [(value, states.setdefault(entity_key(value).decode(), State())) for value in values]
    return [
        [topic, json.loads(p)] for topic, p in worker.update(batch) if topic.endswith("/belief")
    ]


work(before)
blobs = {key: {name: blob.hex() for name, blob in state.items()} for key, state in states.items()}
expected["kafka"] = {"state": blobs, "then": work(after)}
(FOLDER / "expected.json").write_text(json.dumps(expected) + "\n")
