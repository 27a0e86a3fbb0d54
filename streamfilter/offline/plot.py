"""A picture of one entity: its readings above, its belief and state below."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from streamfilter.data.source import Rows, Source
from streamfilter.engine.events import ABSENT, Event, Kind, Readings
from streamfilter.errors import UserError, in_file, missing_extra, unknown
from streamfilter.hmm.jit import Floats, Ints
from streamfilter.hmm.measurement import Channel
from streamfilter.offline.playback import Playback

try:
    import matplotlib
    from matplotlib.figure import Figure
except ImportError:
    raise missing_extra("plot") from None

log = logging.getLogger(__name__)

Span = Sequence[float | None]
MAX_PANELS = 8
MAX_POINTS = 20_000
LOOKS = 4000  # at even times, as a timed belief moves between readings too
_COLOURS = ["#9db4c8", "#e8833a", "#c23b4b", "#3f9b6b", "#7b5ea7", "#d4b53c", "#3f7fbf", "#8c6d5a"]


class Course(NamedTuple):
    """Of one entity. Times are counts of rows where the data has none."""

    times: Floats
    beliefs: Floats
    values: Floats  # absent in silence
    state_times: Floats  # ends with the last time
    states: Ints


def course_of(source: Source, rows: Rows, name: str, span: Span = (None, None)) -> Course:
    playback, own = Playback(source), rows.entities == source.names[name]
    playback.engine.tell_changes()
    events: Any = rows.events(playback.arrival)[own]
    values = rows.values[own]
    if source.model.step:
        reached = np.maximum.accumulate(np.minimum(events["stamp"], playback.arrival))
        looks = np.linspace(max(span[0] or 0, reached[0]), span[1] or reached[-1], LOOKS).round()
        where: Any = np.searchsorted(reached, looks, "right")
        events = np.insert(events, where, Event.table(LOOKS, stamp=looks, kind=Kind.PROBE))  # type: ignore[call-overload]
        values = np.insert(values, where, ABSENT, axis=0)
    updates = list(playback.apply(Readings([name] * len(events), events, values.copy())))
    summaries: Any = np.concatenate([np.asarray(each.reports.summaries) for each in updates])
    beliefs = np.concatenate(
        [playback.engine.sections.beliefs_in(u.reports.numbers) for u in updates]
    )
    is_inside = (summaries["time"] >= (span[0] or -np.inf)) & (
        summaries["time"] <= (span[1] or np.inf)
    )
    shown = np.flatnonzero((summaries["step"] > 0) & is_inside)
    if not len(shown):
        raise UserError(f"has no reading of {name!r} to draw")
    times: Any = summaries["time"][shown] if source.time else shown + 1.0
    state_times, states = times, summaries["state"][shown]
    if source.time:  # a state may begin and end between two looks
        changes = np.concatenate([np.asarray(each.changes) for each in updates])
        changes = changes[changes["time"] == np.maximum.accumulate(changes["time"])]
        state_times = np.append(changes["time"], times.max())
        states = np.append(changes["state"], changes["state"][-1])
    return Course(times, beliefs[shown], values[shown], state_times, states)


@matplotlib.rc_context({"text.parse_math": False, "date.converter": "concise"})
def plot(
    source: Source, rows: Rows, path: Path, name: str | None = None, span: Span = (None, None)
) -> None:
    if len(source.names) > 1 and not name:
        log.warning("the picture shows only the first entity; see --plot-entity")
    model, name = source.model, name or next(iter(source.names))
    if name not in source.names:
        raise unknown("entity", name, source.names)
    course = course_of(source, rows, name, span)
    unit = "datetime64[us]" if source.time else np.int64
    x, state_x = course.times.astype(unit), course.state_times.astype(unit)
    channels = [model.channels[sensor] for sensor in source.columns][:MAX_PANELS]

    figure = Figure(figsize=(12, 3 + 1.3 * len(channels)), layout="constrained")
    ratios = [1.0] * len(channels) + [1.6, 0.3]
    *above, beliefs, strip = figure.subplots(len(ratios), sharex=True, height_ratios=ratios)
    for axes, channel in zip(above, channels, strict=True):
        _readings(axes, channel, x, course.values)

    every, states = len(x) // MAX_POINTS + 1, model.published.names
    colours = [_COLOURS[state % len(_COLOURS)] for state in range(len(states))]
    shares = course.beliefs[::every].T
    bands = beliefs.stackplot(x[::every], shares, colors=colours, step="post", linewidth=0)
    beliefs.set(ylim=(0, 1), ylabel="belief")
    is_said = course.states == np.arange(len(states))[:, None]
    strip.stackplot(state_x, is_said, colors=colours, step="post", linewidth=0)
    strip.set(ylim=(0, 1), yticks=[], ylabel="state", xlabel="time (UTC)" if source.time else "row")
    for axes in figure.axes:
        axes.margins(x=0)
        axes.spines[["top", "right"]].set_visible(False)
    if any(span):
        strip.set_xlim(x[0], x[-1])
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
    spoke = values[:, 0] != ABSENT
    axes.plot(x[spoke], values[spoke], drawstyle="steps-post", linewidth=0.8, color="#33475b")
    axes.set_ylabel(channel.name)
    if words := channel.sensor.words:
        axes.set_yticks(range(len(words)), words)
