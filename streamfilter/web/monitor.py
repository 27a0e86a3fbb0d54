"""What a running daemon or worker shows of itself."""

import logging
import time
from bisect import bisect_left
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from streamfilter.errors import quoted
from streamfilter.logs import Throttled
from streamfilter.messages.pipeline import Pipeline

log = logging.getLogger(__name__)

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
        self.rejections: deque[Rejection] = deque(maxlen=50)
        self.gauges: list[Gauge] = []
        self.is_ready: Callable[[], bool] = lambda: False
        self._warn = Throttled(log)

    def note_batch(self, messages: int, seconds: float) -> None:
        self.latency.add(seconds, messages)
        for name, active in self.pipeline.filters.items():
            if active.inbox.ignored and not (active.tally.ignored or active.tally.applied):
                log.info(
                    "%s ignored its first message: it was retained, or lacked the input's fields",
                    name,
                )
            if active.inbox.problems or active.inbox.ignored:
                for reason, topic, detail in active.take_problems():
                    self.rejections.append(
                        Rejection(time.time(), name, reason, topic[:200], detail)
                    )
                    line = "%s rejected a message on %s (%s): %s"
                    self._warn((name, reason), line, name, quoted(topic, 200), reason, detail)
