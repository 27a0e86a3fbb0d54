"""Appliances' power over time, and what a filter makes of it. Times are in seconds."""

from itertools import pairwise

import numpy as np
import pandas as pd

from streamfilter.data.source import Options, Source
from streamfilter.data.tables import in_memory
from streamfilter.messages.publishing.changes import ChangeLog
from streamfilter.offline.playback import Playback

MINUTE = 60


def read_power(path):
    if path.read_text().startswith("time"):
        table = pd.read_csv(path, parse_dates=["time"])
    else:
        table = pd.read_csv(path, sep=";", names=["time", "power", "slower"])
        table["time"] = pd.to_datetime(table["time"], dayfirst=True)
    seconds = (table["time"] - pd.Timestamp(0)).dt.total_seconds()
    return seconds.to_numpy(), table["power"].to_numpy(float)


def loads_in(times, watts, longest_pause):
    """Model-labelled: 12 W or more, with pauses bridged, passing 500 W and lasting 15 minutes."""
    active = times[watts >= 12]
    cuts = np.flatnonzero(np.diff(active) > longest_pause)
    return [
        (start, end)
        for start, end in zip(
            active[np.append(0, cuts + 1)], active[np.append(cuts, -1)], strict=True
        )
        if end - start > 15 * MINUTE and watts[(times >= start) & (times <= end)].max() > 500
    ]


def every(seconds, times, watts, offset=0):
    firsts = np.flatnonzero(np.diff((times + offset) // seconds, prepend=-1))
    return times[firsts], watts[firsts]


def on_change(times, watts):
    changed = np.flatnonzero(np.diff(watts, prepend=np.nan))
    return times[changed], watts[changed]


def watch(plan, times, watts):
    """The changes of state, and each reading's median time until idle."""
    table = in_memory({"time": times, "power": watts})
    source = Source(table, plan.model, plan.settings, Options(time="time"))
    playback = Playback(source)
    log = ChangeLog(playback.engine)
    changes, left = [], []
    for updates in playback.updates(source):
        changes += log.news(updates)
        left.append(updates.reports.numbers[:, playback.engine.sections.until + 1])
    changes += log.news(playback.engine.project(np.array([0]), playback.arrival + 7200e6))
    return changes, np.concatenate(left)


def finishes_in(changes):
    return np.array([c.time for c in changes if c.new == "idle" and c.old != "unknown"])


def delays(changes, loads):
    """For each load, how long after its end each finish came, from its start to the next one's."""
    finishes, starts = finishes_in(changes), [start for start, _ in loads]
    return [
        finishes[(finishes > start) & (finishes <= following + 2 * MINUTE)] - end
        for (_, end), (start, following) in zip(
            loads, pairwise([*(s + 2 * MINUTE for s in starts), np.inf]), strict=True
        )
    ]


def timer_errors(times, left, load, past):
    """In minutes, at each reading of a load: of `left`, and of a timer that is told its start."""
    (began, end), lengths = load, np.diff(past)[:, 0]
    is_during = (times >= began) & (times < end)
    longer = [lengths[lengths > gone] for gone in times[is_during] - began]
    timers = [
        began + np.median(each) if len(each) else time
        for each, time in zip(longer, times[is_during], strict=True)
    ]
    return abs(np.array([(times + left)[is_during], timers]) - end) / MINUTE
