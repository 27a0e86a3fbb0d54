"""What a running daemon or worker shows of itself."""

import logging
import time
from bisect import bisect_left
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from streamfilter.errors import quoted
from streamfilter.logs import Throttled
from streamfilter.messages.diagnosis import inputs_of, trouble_with
from streamfilter.messages.pipeline import Pipeline

log = logging.getLogger(__name__)

MOST_REJECTIONS = 50
SECONDS_EDGES = [1e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3, 5e-3, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5]


class Gauge(NamedTuple):
    name: str  # a counter, if it ends in _total
    help: str
    read: Callable[[], float]


class Rejection(NamedTuple):
    time: float
    filter: str
    reason: str
    topic: str
    detail: str
    times: int


class Timings:
    """A histogram that takes a whole batch at once."""

    def __init__(self) -> None:
        self.counts = [0] * (len(SECONDS_EDGES) + 1)
        self.total = 0.0

    def add(self, seconds: float, times: int = 1) -> None:
        self.counts[bisect_left(SECONDS_EDGES, seconds)] += times
        self.total += seconds * times


class Monitor:
    def __init__(self, pipeline: Pipeline, now: Callable[[], float], metric_entities: int) -> None:
        self.pipeline, self.now, self.metric_entities = pipeline, now, metric_entities
        self.latency, self.commits = Timings(), Timings()
        self.rejections: dict[tuple[str, str, str], Rejection] = {}
        self.gauges: list[Gauge] = []
        self.is_ready: Callable[[], bool] = lambda: False
        self.broker: Callable[[], dict[str, object] | None] = lambda: None
        self.store: Path | None = None  # where it has history
        self._warn, self._logged = Throttled(log), set[tuple[str, str]]()

    def log_troubles(self) -> None:
        """Once for each input that has given nothing, or not all that it should."""
        for name, active in self.pipeline.filters.items():
            for seen in inputs_of(active, self.pipeline.router.readers)[:100]:
                if (name, seen["topic"]) not in self._logged and (trouble := trouble_with(seen)):
                    self._logged.add((name, seen["topic"]))
                    log.warning("%s: so far, %s", name, trouble)

    def note_batch(self, messages: int, seconds: float) -> None:
        self.latency.add(seconds, messages)
        for name, active in self.pipeline.filters.items():
            is_first = active.inbox.ignored and not (active.tally.ignored or active.tally.applied)
            for seen in inputs_of(active, self.pipeline.router.readers) if is_first else ():
                if seen["ignored"]:
                    log.info("%s ignored its first message: %s", name, trouble_with(seen))
            if active.inbox.problems or active.inbox.ignored:
                for reason, topic, detail in active.take_problems():
                    key = name, reason, topic[:200]
                    before = self.rejections.pop(key, None)  # so one device cannot hide the rest
                    count = 1 + (before.times if before else 0)
                    self.rejections[key] = Rejection(time.time(), *key, detail, count)
                    if len(self.rejections) > MOST_REJECTIONS:
                        del self.rejections[next(iter(self.rejections))]
                    line = "%s rejected a message on %s (%s): %s"
                    self._warn((name, reason), line, name, quoted(topic, 200), reason, detail)
