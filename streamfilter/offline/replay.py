"""What the daemon would have published of recorded rows."""

from collections.abc import Iterable
from typing import Any, BinaryIO

import msgspec
import numpy as np

from streamfilter.data.source import Rows, Source
from streamfilter.durations import YEAR
from streamfilter.engine.events import Kind, Outcome
from streamfilter.engine.reports import Updates
from streamfilter.hmm.inference import best_path, smoothed
from streamfilter.messages.publishing.changes import ChangeLog
from streamfilter.messages.publishing.encode import Encoder
from streamfilter.messages.publishing.encode import Source as Shown
from streamfilter.offline.playback import Playback
from streamfilter.offline.steps import arrange


def replay(
    source: Source, rows: Rows | None, out: BinaryIO, *, smooth: bool = False, viterbi: bool = False
) -> None:
    """`rows` are all of the source's, if they have been read already."""
    model, playback = source.model, Playback(source)
    encoder, column, extras = Encoder(model, source.settings), playback.engine.sections.end, []
    if smooth or viterbi:
        rows = rows or source.whole()
        steps = arrange(model, source.settings, rows, quiet=True)
        if smooth:
            extras.append(model.by_group(smoothed(model, steps.sequences).beliefs[steps.of_row]))
            column = encoder.numbers(',"hindsight":', model.published.names, column)
        if viterbi:
            path = model.group_of[best_path(model, steps.sequences)]
            extras.append(path[steps.of_row, None].astype(np.float64))
            encoder.field(',"best":', Shown.STATE_AT, column)
    chunks: Iterable[Rows] = source if rows is None else [rows]
    done = 0
    for (names, events, _), _, outcomes, reports, _ in playback.updates(chunks):
        if extras:
            added = (extra[done : done + len(names)] for extra in extras)
            reports = reports._replace(numbers=np.hstack([reports.numbers, *added]))
        done += len(names)
        if not source.time:
            reports.summaries["time"][:] = reports.summaries["since"][:] = np.nan
        is_shown = (reports.summaries["step"] > 0) & (events["kind"] != Kind.GAP)
        if is_shown.all() and not outcomes.any():
            out.write(encoder.lines(names, reports))
            continue
        lines = encoder.payloads(names, reports)
        for i in np.flatnonzero(is_shown).tolist():
            line, outcome = lines[i], Outcome(outcomes[i])
            if outcome >= Outcome.LATE:
                line = b'%s,"rejected":"%s"}' % (line[:-1], outcome.name.lower().encode())
            out.write(line + b"\n")


def replay_changes(source: Source, rows: Rows | None, out: BinaryIO) -> None:
    """After an entity's last row, its state may change for as long as it stays fresh, or a year."""
    playback = Playback(source)
    engine, encode = playback.engine, msgspec.json.Encoder().encode_lines
    log = ChangeLog(engine)

    def write(updates: Updates) -> None:
        messages: Any = log.news(updates)
        if not source.time:
            messages = [msgspec.structs.replace(m, time=None, lasted=None) for m in messages]
        out.write(encode(messages))

    for updates in playback.updates(source if rows is None else [rows]):
        write(updates)
    entities = engine.entities.living() if source.time else np.empty(0, np.int64)
    end = playback.arrival + min(source.settings.stale_after, YEAR)
    for start in range(0, len(entities), engine.batch_size):
        write(engine.project(entities[start : start + engine.batch_size], end))
