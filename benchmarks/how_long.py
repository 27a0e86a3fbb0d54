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
            ours, timer, once, loads, delay = real_data.minutes_left(data, machine, folder)
            rows.append(
                (machine, f"{ours:.1f}", f"{timer:.1f}", f"{once} of {loads}", f"{delay:.1f}")
            )
        table(("Machine", "error, min", "a timer's", "finish once", "median delay, min"), rows)
        error, held = real_data.remaining_life(data, folder)
        score, false_alarms = real_data.alarms(data, folder)
        rows = [
            ("engines: RMSE of the cycles left", f"{error:.1f}"),
            ("engines: the interval holds", f"{held:.0%}"),
            ("pumps: F1", f"{score:.2f}"),
            ("pumps: false alarms", f"{false_alarms:.0%}"),
        ]
        table(("Without labels", ""), rows)
