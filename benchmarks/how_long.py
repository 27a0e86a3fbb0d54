"""Minutes left, remaining life and alarms without labels, on the real data in STREAMFILTER_DATA."""

import os
import tempfile
from pathlib import Path

from benchmarks.report import table
from tests.support import real_data

# The share of the days that is learned from, and the seconds between reports.
OTHERS = {
    "from a third of the days": (1 / 3, 10),
    "from two thirds": (2 / 3, 10),
    "a report a minute": (0.5, 60),
    "one in 5 minutes": (0.5, 300),
}


def _on_whole_loads(data, machine, folder, share, seconds):
    _, (ours, timer), *_ = real_data.minutes_left(data, machine, folder, share, seconds)
    return f"{ours:.2f} / {timer:.2f}"


def how_long():
    data = Path(os.environ["STREAMFILTER_DATA"])
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        rows = []
        for machine in real_data.MACHINES:
            on_all, on_whole, once, loads, delay = real_data.minutes_left(data, machine, folder)
            errors = (f"{ours:.2f} / {timer:.2f}" for ours, timer in (on_all, on_whole))
            rows.append((machine, *errors, f"{once} of {loads}", f"{delay:.1f}"))
        titles = ("error / a timer's, min", "on whole loads", "finish once", "median delay, min")
        table(("Machine", *titles), rows)
        rows = [
            (machine, *(_on_whole_loads(data, machine, folder, *how) for how in OTHERS.values()))
            for machine in real_data.MACHINES
        ]
        table(("Whole loads", *OTHERS), rows)
        errors, held = zip(
            *(real_data.remaining_life(data, folder, n) for n in range(3)), strict=True
        )
        score, false_alarms = real_data.alarms(data, folder)
        rows = [
            ("engines: RMSE of the cycles left", ", ".join(f"{error:.1f}" for error in errors)),
            ("engines: the interval holds", ", ".join(f"{share:.0%}" for share in held)),
            ("pumps: F1", f"{score:.2f}"),
            ("pumps: false alarms", f"{false_alarms:.0%}"),
        ]
        table(("Without labels", ""), rows)
