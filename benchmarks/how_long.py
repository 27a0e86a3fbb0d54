"""Minutes left, remaining life and alarms without labels, on the real data in STREAMFILTER_DATA."""

import os
import tempfile
from pathlib import Path

from benchmarks.report import table
from tests.support import real_data


def how_long():
    data = Path(os.environ["STREAMFILTER_DATA"])
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        rows = []
        for machine in real_data.MACHINES:
            on_all, on_whole, once, loads, delay = real_data.minutes_left(data, machine, folder)
            errors = (f"{ours:.1f} / {timer:.1f}" for ours, timer in (on_all, on_whole))
            rows.append((machine, *errors, f"{once} of {loads}", f"{delay:.1f}"))
        titles = ("error / a timer's, min", "on whole loads", "finish once", "median delay, min")
        table(("Machine", *titles), rows)
        error, held = real_data.remaining_life(data, folder)
        score, false_alarms = real_data.alarms(data, folder)
        rows = [
            ("engines: RMSE of the cycles left", f"{error:.1f}"),
            ("engines: the interval holds", f"{held:.0%}"),
            ("pumps: F1", f"{score:.2f}"),
            ("pumps: false alarms", f"{false_alarms:.0%}"),
        ]
        table(("Without labels", ""), rows)
