"""Running the daemon's engine over recorded rows, for the commands and the library alike."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice, pairwise
from typing import Any

import numpy as np

from streamfilter.clock import now
from streamfilter.data.source import Rows, Source
from streamfilter.engine.engine import Engine
from streamfilter.engine.events import Kind, Outcome, Readings
from streamfilter.engine.reports import Reports, Updates
from streamfilter.errors import UserError

log = logging.getLogger(__name__)


class Playback:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.engine = Engine(source.model, source.settings, report_all=True)
        self.arrival = now() if source.time or source.model.context else 0.0

    def updates(self, chunks: Iterable[Rows]) -> Iterator[Updates]:
        """A report for every row, in bounded memory."""
        outcomes: Counter[int] = Counter()
        impossible = 0
        names: list[str] = []
        for rows in chunks:
            names += islice(self.source.names, len(names), None)
            entities = list(map(names.__getitem__, rows.entities.tolist()))
            readings = Readings(entities, rows.events(self.arrival), rows.values.copy())
            for updates in self.apply(readings):
                outcomes.update(dict(enumerate(np.bincount(updates.outcomes).tolist())))
                impossible += int(np.isinf(updates.reports.summaries["surprise"]).sum())
                yield updates
        if not outcomes:
            raise UserError("has no rows")
        report_rejections(outcomes)
        if impossible:
            log.warning(
                "%d rows had evidence of probability zero, so the prediction stood", impossible
            )

    def apply(self, readings: Readings) -> Iterator[Updates]:
        """An entity that is reset is looked at for a last time."""
        kinds, engine = readings.events["kind"], self.engine
        resets = set((np.flatnonzero(kinds == Kind.RESET) + 1).tolist())
        kinds[kinds == Kind.RESET] = Kind.PROBE
        edges = sorted({*range(0, len(kinds), engine.batch_size), *resets, len(kinds)})
        for start, end in pairwise(edges):
            yield (updates := engine.apply(readings.part(slice(start, end))))
            if end in resets and updates.rows[-1] >= 0:
                engine.forget(updates.rows[-1:])

    def reports(self, rows: Rows) -> Reports:
        """With the belief as their only numbers."""
        beliefs_in = self.engine.sections.beliefs_in
        parts = [
            (u.reports.summaries, beliefs_in(u.reports.numbers).copy())
            for u in self.updates([rows])
        ]
        columns: Any = zip(*parts, strict=True)
        return Reports._make(map(np.concatenate, columns))


def report_rejections(outcomes: Counter[int]) -> None:
    late, future = outcomes[Outcome.LATE], outcomes[Outcome.FUTURE]
    if late + future > max(20, outcomes.total() / 2):
        raise UserError(
            f"{late + future:,} of {outcomes.total():,} rows are out of order or in the future; "
            "sort them oldest first, name the entities' column with --entity, or check --timezone"
        )
    for count, what in (
        (late, "came later than `late` allows; sort the file oldest first to use them"),
        (future, "are stamped in the future"),
        (outcomes[Outcome.MAX_ENTITIES], "are past `max_entities`"),
    ):
        if count:
            log.warning("%s rows were rejected: they %s", f"{count:,}", what)
