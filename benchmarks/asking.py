"""Questions to history, and a tracker stepped from Python."""

import sqlite3
import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.jobs import Job, Staged
from benchmarks.live import timed
from benchmarks.report import table
from streamfilter import Model
from streamfilter.durations import DAY, HOUR
from streamfilter.history import tables
from streamfilter.history.entries import Form, pack
from streamfilter.store.database import Database
from streamfilter.web.views import past
from tests.support.models import Bench, plan
from tests.support.processes import ROOT

ENTITIES, READINGS_AN_HOUR = 100, 360


def _fill(path, days):
    job, random = Job(), np.random.default_rng(0)
    layout = Bench(plan(job.filter()["model"])).engine.entities.layout
    form, names = Form(layout.published, layout.columns), [f"e{i}" for i in range(ENTITIES)]
    entries = np.zeros(ENTITIES * READINGS_AN_HOUR, form.dtype)
    for key in ("values", "belief"):
        entries[key] = random.random(entries[key].shape)
    Database(path).close()
    with closing(sqlite3.connect(path)) as connection, connection:
        tables.add_form(form, connection)
        for hour in range(24 * days):
            entries["time"] = np.linspace(hour, hour + 1, len(entries), endpoint=False) * HOUR
            content = pack(form.key, names * READINGS_AN_HOUR, entries, squeeze=False)
            tables.Recent("f", content)(connection)
            if hour < 24 * days - 1:
                tables.sort_recent(hour * HOUR, connection)


def history():
    rows = []
    for days in (3, 30):
        with tempfile.TemporaryDirectory(dir=ROOT, prefix=".bench-") as folder:
            _fill(path := Path(folder, "store.db"), days)
            ask = partial(past, path, "f", "e7", (days - 1) * DAY, only_changes=False)
            seconds = median(timed(ask) for _ in range(5))
            rows.append((f"{path.stat().st_size / 1e6:,.0f} MB", f"{seconds * 1000:.0f}"))
    table(("A day of one entity, from a history of", "ms"), rows)


def tracker():
    rows = []
    jobs = {"standard": Job(), "200 stages, with `until`": Staged(states=200)}
    for name, job in jobs.items():
        entry, reading = job.filter(), dict.fromkeys(job.names, 0.5)
        steps = Model(entry["model"]).tracker(until=entry.get("until", []))
        seconds = [timed(partial(steps.update, reading, 1e9 + 10 * i)) for i in range(5000)]
        rows.append((name, f"{median(seconds) * 1e6:.0f}"))
    table(("`tracker.update`", "µs"), rows)
