"""No config and no message may use up the memory."""

import json
import tracemalloc
from contextlib import closing
from pathlib import Path

import numpy as np

from streamfilter import config as config_file
from streamfilter.messages.costs import allot, entity_bytes, fixed_bytes
from streamfilter.store import journal
from tests.support.models import ROOM, T0, UMBRELLA, Bench, config, plan, random_gaussian
from tests.support.stores import Kept

STAMPED = [{"topic": "in/{entity}", "time": "t"}]
LARGE = random_gaussian(64, np.random.default_rng(0), 1)


def peak_megabytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def test_a_wide_entity_with_a_long_queue():
    sensor = {"type": "gaussian", "mean": [0, 1], "sd": [1, 1], "hold": "1h"}
    bench = Bench(plan(ROOM | {"sensors": {f"x{i}": sensor for i in range(1000)}}, STAMPED))
    bench.send("in/warm", {"t": T0, "x0": 0})
    stamps = [*(T0 + i / 10 for i in range(1100)), T0 + 0.05]
    messages = [("in/e", {"t": t, f"x{i % 1000}": 0}, False) for i, t in enumerate(stamps)]
    assert peak_megabytes(lambda: bench.send_all(messages, T0 + 110)) < 100
    assert (bench.problems, bench.look("e", T0 + 110)["step"]) == ([], 11)


def test_large_entities_are_stored_in_small_pieces_and_only_as_they_change(tmp_path):
    filter_plan = plan(LARGE, STAMPED, lag=1000)
    with closing(Kept(tmp_path / "store.db", filter_plan)) as kept:
        kept.bench.send_all([(f"in/{i}", {"t": T0, "x0": 0}, False) for i in range(20)])
        first = list(kept.store._journals["f"].writes())
        kept.bench.send("in/0", {"t": T0 + 1, "x0": 0})
        (second,) = kept.store._journals["f"].writes()
    assert max(len(write.content) for write in first[1:]) < journal.PIECE_BYTES + entity_bytes(
        filter_plan
    )
    assert len(second.content) < 5000


def test_check_gives_the_cost_and_a_config_that_cannot_fit_is_refused(run, monkeypatch):
    monkeypatch.setattr(config_file, "memory_size", lambda: 2e9)

    def check(status=0, **keys):
        Path("c.yaml").write_text(
            json.dumps(config("host", None, LARGE, STAMPED, lag=1000, **keys))
        )
        return run("check", "c.yaml", status=status)

    assert "Each entity takes about 3.1 MB of memory, and there may be 117 of them" in check()
    assert "filters.f: needs 3.2 GB for 512 entities" in check(2, max_entities=512)


def test_the_reckoning_covers_what_entities_really_take():
    filter_plan = plan(random_gaussian(8, np.random.default_rng(0), 3), STAMPED)
    Bench(filter_plan).send("in/warm", {"t": T0, "x0": 0})

    def fill():
        bench = Bench(filter_plan)
        for start in range(0, 20_000, 500):
            bench.send_all(
                [(f"in/device-{start + i}", {"t": T0, "x0": 0}, False) for i in range(500)]
            )
            bench.retained.clear()

    reckoned = (fixed_bytes(filter_plan) + 2 * 20_000 * entity_bytes(filter_plan)) / 1e6
    assert reckoned / 3 < peak_megabytes(fill) < reckoned


def test_all_entities_queues_together_are_bounded():
    (filter_plan,) = allot({"f": plan(UMBRELLA, STAMPED)}, set(), 3e6).values()
    bench, most = Bench(filter_plan), filter_plan.settings.max_waiting
    for name in "abcdefgh":
        bench.send_all(
            [(f"in/{name}", {"t": T0 + i / 100, "umbrella": 1}, False) for i in range(2000)]
        )
    assert most <= bench.engine.entities.pool.stock[0].used <= most + 8 < 16_000
    assert (bench.problems, bench.look("h", T0)["step"]) == ([], 2000)
