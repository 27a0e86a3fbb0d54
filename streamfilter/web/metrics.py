"""Prometheus metrics, gathered from the arrays when they are asked for."""

import platform
from collections.abc import Iterable, Iterator, Sequence
from importlib.metadata import version
from itertools import accumulate

from prometheus_client import ProcessCollector
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.utils import floatToGoString

from streamfilter.durations import SECOND
from streamfilter.engine.overview import SURPRISE_EDGES
from streamfilter.engine.settings import LEVEL_NAMES
from streamfilter.messages.filter import REASONS, Filter
from streamfilter.messages.publishing.encode import UNKNOWN_STATE
from streamfilter.web.monitor import SECONDS_EDGES, Monitor

MAX_SERIES = 500_000  # of one filter's entities
_PROCESS = ProcessCollector(registry=None)
_BUILD = [version("streamfilter"), platform.python_version()]

# Name to help and labels. Those of filters have the label `filter` first.
_OF_FILTERS = {
    "messages_total": ("Messages applied.", []),
    "ignored_total": ("Messages with nothing new for the filter, repeats included.", []),
    "rejected_total": ("Messages or fields rejected.", ["reason"]),
    "last_message_timestamp_seconds": ("When the last applied message arrived.", []),
    "stamp_lag_seconds": ("How far the last message's stamp was behind its arrival.", []),
    "entities": ("Entities by current state.", ["state"]),
    "stale_entities": ("Entities whose state is unknown.", []),
    "state": ("1 for the entity's current state.", ["entity", "state"]),
    "belief": ("The probability of each state now.", ["entity", "state"]),
    "prediction": ("The probability of each state at a horizon.", ["entity", "state", "horizon"]),
    "reach": ("The chance of a visit within a horizon.", ["entity", "state", "horizon"]),
    "until_seconds": ("The time until a first visit.", ["entity", "state", "level"]),
    "since_timestamp_seconds": ("When the entity's state last changed.", ["entity"]),
}


class Scrape:
    """The metrics at one moment. It can be rendered on another thread."""

    def __init__(self, monitor: Monitor, now: float) -> None:
        families = {
            name: _family(name, text, ["filter", *labels])
            for name, (text, labels) in _OF_FILTERS.items()
        }
        surprise = HistogramMetricFamily(
            "streamfilter_surprise", "-ln P(each message's evidence | the past).", labels=["filter"]
        )
        for name, active in monitor.pipeline.filters.items():
            samples = [*_totals(active), *_beliefs(active, monitor.metric_entities, now)]
            for family, labels, value in samples:
                families[family].add_metric([name, *labels], value)
            counts, (total,) = active.overview.surprises
            surprise.add_metric([name], _buckets(SURPRISE_EDGES, counts.tolist()), total)
        self._families: list[Metric] = [*families.values(), surprise, *_own(monitor)]

    def collect(self) -> Iterable[Metric]:
        return [*self._families, *_PROCESS.collect()]


def _family(name: str, text: str, labels: list[str]) -> CounterMetricFamily | GaugeMetricFamily:
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    return kind(f"streamfilter_{name}", text, labels=labels)


def _buckets(edges: Iterable[float], counts: Sequence[float]) -> list[tuple[str, float]]:
    bounds = [*map(floatToGoString, edges), "+Inf"]
    return list(zip(bounds, accumulate(counts), strict=True))


def _own(monitor: Monitor) -> Iterator[Metric]:
    for name, text, timings in (
        ("latency", "From a message's read to its output's write.", monitor.latency),
        ("commit", "The time that each commit took.", monitor.commits),
    ):
        buckets = _buckets(SECONDS_EDGES, timings.counts)
        yield HistogramMetricFamily(f"streamfilter_{name}_seconds", text, buckets, timings.total)
    for gauge in monitor.gauges:
        family = _family(gauge.name, gauge.help, [])
        family.add_metric([], float(gauge.read()))
        yield family
    build = _family("build_info", "Always 1.", ["version", "python"])
    build.add_metric(_BUILD, 1)
    yield build


def _totals(active: Filter) -> Iterator[tuple[str, list[str], float]]:
    tally = active.tally
    yield "messages_total", [], tally.applied
    yield "ignored_total", [], tally.ignored
    for reason in REASONS:
        yield "rejected_total", [reason], tally.rejected[reason]
    yield "last_message_timestamp_seconds", [], tally.last_arrival / SECOND
    yield "stamp_lag_seconds", [], (tally.last_arrival - tally.last_stamp) / SECOND
    census = active.census()
    yield "stale_entities", [], census[UNKNOWN_STATE]
    for state, count in census.items():
        yield "entities", [state], count


def _beliefs(active: Filter, limit: int, now: float) -> Iterator[tuple[str, list[str], float]]:
    states, settings = active.plan.model.published.names, active.plan.settings
    columns = [("belief", [state]) for state in states]
    columns += [
        ("prediction", [state, horizon]) for horizon in settings.horizons for state in states
    ]
    columns += [
        ("reach", [states[i], horizon]) for horizon in settings.horizons for i in settings.reach
    ]
    columns += [("until_seconds", [states[i], at]) for i in settings.until for at in LEVEL_NAMES]
    rows = active.overview.foremost(active.overview.seen(), min(limit, MAX_SERIES // len(columns)))
    updates = active.engine.project(rows, now)
    summaries, numbers = updates.reports
    for entity, summary, shares in zip(
        updates.readings.entities, summaries, numbers.tolist(), strict=True
    ):
        yield "state", [entity, active.states[summary.state]], 1
        yield "since_timestamp_seconds", [entity], summary.since / SECOND
        for (family, labels), value in zip(columns, shares, strict=False):
            yield family, [entity, *labels], value
