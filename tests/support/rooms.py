"""A study whose user sits still for longer than the occupancy preset allows."""

import numpy as np
import pandas as pd

from tests.support.models import T0

MINUTES = 30 * 24 * 60


def a_month(seed):
    """A row for each minute, with `motion` only where it changes."""
    random = np.random.default_rng(seed)
    is_there, is_moving, minute = np.zeros(MINUTES, bool), np.zeros(MINUTES, bool), 0
    while (came := minute + int(random.uniform(180, 900))) < MINUTES - 600:
        minute = came
        for _ in range(random.integers(4, 14)):
            is_moving[minute : minute + 2] = True
            left, minute = minute + 2, minute + int(random.uniform(4, 26))
        is_there[came:left] = True
    changes = np.diff(is_moving, prepend=True)
    return pd.DataFrame(
        {
            "time": T0 + 60 * np.arange(MINUTES),
            "motion": np.where(changes, is_moving.astype(str), ""),
            "truth": np.where(is_there, "occupied", "empty"),
        }
    )


def wrong_minutes(model, table):
    """For each minute, whether the published state is wrong, by the preset's `switch_at`."""
    rows = table[["time", "motion"]]
    occupied = model.filter(rows.assign(motion=rows["motion"].replace("", None).ffill()))[:, 1]
    decided = pd.Series(np.where(abs(occupied - 0.5) >= 0.2, occupied > 0.5, np.nan))
    said = decided.ffill().fillna(0).astype(bool)
    return (said != (table["truth"] == "occupied")).to_numpy()
