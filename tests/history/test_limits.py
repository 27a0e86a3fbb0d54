import sqlite3
from functools import partial

import numpy as np
import pytest

from streamfilter.durations import DAY
from streamfilter.history import queries, tables
from streamfilter.history.keeper import Keeper
from streamfilter.history.settings import Limits
from tests.support.models import T0, Bench, micros, plan, random_gaussian


def forty_days(limits):
    """Three entities, with a label on the first one's first day."""
    connection, random = sqlite3.connect(":memory:"), np.random.default_rng(0)
    tables.create(connection)
    bench, keeper = (
        Bench(plan(random_gaussian(2, random))),
        Keeper(partial(tables.entities_of, connection)),
    )
    bench.pipeline._send = keeper.note
    keeper.adopt(limits, {"f": bench.engine}, micros(T0))
    for hour in range(0, 40 * 24, 2):
        messages = [(f"in/{e}", {"x0": random.normal()}, False) for e in "abc" for _ in range(9)]
        bench.send_all(messages, T0 + 3600 * hour)
        if hour == 10:
            bench.send("streamfilter/f/a/set", b"s1", T0 + 3600 * hour)
        now = micros(T0 + 3600 * hour)
        for step in keeper.added(now) + keeper.chores(now):
            step(connection)
    return connection, bench.engine.model


@pytest.mark.parametrize("limits", [Limits(30 * DAY, 1e9, 2), Limits(np.inf, 100_000, 2)])
def test_the_oldest_go_first_and_labels_last(limits):
    connection, model = forty_days(limits)
    assert tables.entities_of(connection, "f") == {"a", "b"}
    assert connection.execute("SELECT sum(size) FROM history").fetchone()[0] <= limits.max_size
    a, b = (queries.rows(tables.read(connection, "f", name), model, 0) for name in "ab")
    assert micros(T0) + 9.5 * DAY < b[0][0] < b[-1][0] - 5 * DAY
    assert [(time, "x0" in row) for time, row in a if "label" in row][-1] == (
        micros(T0 + 36_000),
        True,
    )
