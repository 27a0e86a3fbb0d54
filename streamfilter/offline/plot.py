"""A picture of one entity: its readings above, its belief and state below."""

import logging
from pathlib import Path
from typing import Any

import numpy as np

from streamfilter.data.source import Source
from streamfilter.engine import events
from streamfilter.engine.settings import Settings
from streamfilter.errors import UserError, in_file, missing_extra
from streamfilter.hmm.jit import Floats
from streamfilter.hmm.sensors.base import Channel
from streamfilter.offline.replay import all_reports

try:
    import matplotlib
    from matplotlib.figure import Figure
except ImportError:
    raise missing_extra("plot") from None

log = logging.getLogger(__name__)

MAX_PANELS = 8
MAX_POINTS = 20_000
_COLOURS = ["#9db4c8", "#e8833a", "#c23b4b", "#3f9b6b", "#7b5ea7", "#d4b53c", "#3f7fbf", "#8c6d5a"]


@matplotlib.rc_context({"text.parse_math": False, "date.converter": "concise"})
def plot(source: Source, settings: Settings, path: Path) -> None:
    model, rows = source.model, source.whole()
    reports = all_reports(source, settings, rows)
    name = next(iter(source.names))
    if len(source.names) > 1:
        log.warning("the picture shows only the first entity, %r", name)
    shown = np.flatnonzero((rows.entities == 0) & (reports[:, events.STEP] > 0))
    x = reports[shown, events.TIME].astype("datetime64[us]") if source.time else shown + 1
    channels = [model.channels[sensor] for sensor in source.columns][:MAX_PANELS]

    figure = Figure(figsize=(12, 3 + 1.3 * len(channels)), layout="constrained")
    ratios = [1.0] * len(channels) + [1.6, 0.3]
    *above, beliefs, strip = figure.subplots(len(ratios), sharex=True, height_ratios=ratios)
    for axes, channel in zip(above, channels, strict=True):
        _readings(axes, channel, x, rows.values[shown])

    every = len(shown) // MAX_POINTS + 1
    x, reports, states = x[::every], reports[shown[::every]], model.states.names
    colours = [_COLOURS[state % len(_COLOURS)] for state in range(len(states))]
    shares = reports[:, events.BELIEF : events.BELIEF + len(states)].T
    bands = beliefs.stackplot(x, shares, colors=colours, step="post", linewidth=0)
    beliefs.set(ylim=(0, 1), ylabel="belief")
    is_said = reports[:, events.STATE] == np.arange(len(states))[:, None]
    strip.stackplot(x, is_said, colors=colours, step="post", linewidth=0)
    strip.set(ylim=(0, 1), yticks=[], ylabel="state", xlabel="time (UTC)" if source.time else "row")
    for axes in figure.axes:
        axes.margins(x=0)
        axes.spines[["top", "right"]].set_visible(False)
    figure.align_ylabels()
    figure.suptitle(name)
    figure.legend(
        bands, states, loc="outside lower center", ncols=min(len(states), 8), frameon=False
    )
    with in_file(path):
        try:
            figure.savefig(path, dpi=110)
        except ValueError as error:
            raise UserError(str(error)) from None


def _readings(axes: Any, channel: Channel, x: Any, values: Floats) -> None:
    values = channel.of(values)
    spoke = values[:, 0] != events.ABSENT
    axes.plot(x[spoke], values[spoke], drawstyle="steps-post", linewidth=0.8, color="#33475b")
    axes.set_ylabel(channel.name)
    if words := channel.sensor.words:
        axes.set_yticks(range(len(words)), words)
