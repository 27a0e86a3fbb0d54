"""Running the daemon's engine over recorded rows."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import BinaryIO

import msgspec
import numpy as np

from streamfilter.clock import now
from streamfilter.data.source import Rows, Source
from streamfilter.engine import events
from streamfilter.engine.engine import Engine
from streamfilter.engine.events import Readings, Updates
from streamfilter.engine.settings import DEFAULT_LATE, Settings
from streamfilter.errors import UserError
from streamfilter.hmm.inference import best_path, smoothed
from streamfilter.hmm.jit import Floats
from streamfilter.messages.publishing import encode
from streamfilter.offline.steps import arrange, report_rejections

log = logging.getLogger(__name__)

_AT_ONCE = 4096


def lateness(settings: Settings) -> float:
    return DEFAULT_LATE if settings.late is None else settings.late


def follow(source: Source, settings: Settings, chunks: Iterable[Rows]) -> Iterator[Updates]:
    """A report for every row, in bounded memory."""
    late = lateness(settings) if source.time else None
    engine = Engine(source.model, msgspec.structs.replace(settings, late=late), report_all=True)
    arrival = now() if source.time else 0.0
    outcomes: Counter[int] = Counter()
    impossible = 0
    names: list[str] = []
    for rows in chunks:
        names += islice(source.names, len(names), None)
        table = rows.events()
        for start in range(0, len(table), _AT_ONCE):
            part = slice(start, start + _AT_ONCE)
            entities = list(map(names.__getitem__, rows.entities[part].tolist()))
            updates = engine.apply(Readings(entities, table[part]), arrival)
            if not source.time:
                updates.reports[:, events.TIME] = np.nan
            outcomes.update(dict(enumerate(np.bincount(updates.outcomes).tolist())))
            impossible += int(np.isinf(updates.reports[:, events.SURPRISE]).sum())
            yield updates
    if not outcomes:
        raise UserError("has no rows")
    report_rejections(outcomes)
    if impossible:
        log.warning("%d rows had evidence of probability zero, so the prediction stood", impossible)


def all_reports(source: Source, settings: Settings, rows: Rows) -> Floats:
    return np.concatenate([updates.reports for updates in follow(source, settings, [rows])])


def replay(
    source: Source, settings: Settings, out: BinaryIO, *, smooth: bool, viterbi: bool
) -> None:
    model, encoder = source.model, encode.Encoder(source.model, settings)
    chunks: Iterable[Rows] = source
    extras = []
    if smooth or viterbi:
        chunks = (rows,) = [source.whole()]
        steps = arrange(model, rows, lateness(settings), quiet=True)
        column = Engine(model, settings).report_width
        if smooth:
            extras.append(smoothed(model, steps.sequences).beliefs[steps.of_row])
            column = encoder.numbers(',"hindsight":', model.states.names, column)
        if viterbi:
            extras.append(best_path(model, steps.sequences)[steps.of_row, None].astype(np.float64))
            encoder.field(',"best":', encode.STATE, column)
    done = 0
    for names, _, outcomes, reports in follow(source, settings, chunks):
        if extras:
            reports = np.hstack([reports, *(extra[done : done + len(names)] for extra in extras)])
        done += len(names)
        if not outcomes.any():
            out.write(encoder.lines(names, reports))
            continue
        lines = encoder.payloads(names, reports)
        for line, outcome, step in zip(
            lines, outcomes.tolist(), reports[:, events.STEP], strict=True
        ):
            if step and outcome >= events.LATE:
                line = b'%s,"rejected":"%s"}' % (line[:-1], events.OUTCOMES[outcome].encode())
            if step:
                out.write(line + b"\n")
