"""The worker's topology with no filter in it: python -m benchmarks.bare_quix CONFIG"""

import json
import sys
from pathlib import Path

from quixstreams import Application

from tests.support.kafka import stand_in_for_admin


def update(value, state):
    state.set_bytes("entity", state.get_bytes("entity", bytes(270)))
    return value.ljust(420)


if __name__ == "__main__":
    stand_in_for_admin()
    path = Path(sys.argv[1])
    spec = json.loads(path.read_text())["kafka"]
    app = Application(
        spec["servers"],
        consumer_group=spec["group"],
        auto_offset_reset="earliest",
        commit_interval=0.5,
        consumer_poll_timeout=0.1,
        state_dir=path.parent / "state",
        processing_guarantee="exactly-once",
    )
    raw = {f"{part}_{way}serializer": "bytes" for part in ("key", "value") for way in ("", "de")}
    (
        app.dataframe(app.topic(spec["input"], **raw))
        .apply(lambda value, key, *_: key + b" " + value, metadata=True)
        .group_by(lambda value: value.partition(b" ")[0], name="entity", **raw)
        .apply(update, stateful=True)
        .to_topic(app.topic(spec["output"], **raw), key=lambda value: value[:9] + b"/belief")
    )
    app.run()
