"""A model's signals and rules, as tables for the kernels."""

import math
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from streamfilter.durations import DAY, HOUR
from streamfilter.engine.records import Int8, Int16, Int32, Record, Table
from streamfilter.engine.settings import Settings
from streamfilter.hmm.jit import Floats
from streamfilter.hmm.model import Hmm
from streamfilter.hmm.rules import TIME_OF_DAY, WEEKDAY
from streamfilter.hmm.signals import AVERAGES
from streamfilter.zones import offsets_of

# What a test may look at, beside the columns of evidence.
TIME_OF_DAY_COLUMN, WEEKDAY_COLUMN = -1, -2


class Formula(IntEnum):
    UNUSED = 0
    CHANGED = 1
    ROSE = 2
    SINCE = 3
    AVERAGE = 4
    TREND = 5
    SPREAD = 6
    RATE = 7
    BASELINE = 8
    HOUR = 9
    WEEKDAY = 10
    INTERVAL = 11


class Signal(Record):
    formula: Int8
    source: Int16  # a column of evidence
    watched: Int16 = -1  # an input column, each of whose readings it sees
    target: Int16
    over: float
    first: int
    counter: bool
    scaled: bool
    least_sd: float
    # Unless every value matters, only which of these edges it is between does.
    is_exact: bool
    edges_start: Int32
    edges_end: Int32


class Memory(Record):
    """Of one signal, for one entity."""

    value: float = math.nan  # in the last step that closed
    previous: float = math.nan  # its source's last value
    level: float = math.nan  # an average, a baseline's mean, or an interval
    squares: float  # about a baseline's mean
    count: Int32  # of a baseline's values
    elapsed: float  # since its source had a value; for `since`, was true
    heard: float = math.nan  # when its source last had a reading
    fired: bool  # in the open step


class Test(Record):
    """A rule matches if each of its clauses has a test that passes."""

    rule: Int16
    clause: Int32
    column: Int16
    low: float
    high: float


class Context(NamedTuple):
    signals: Table[Signal]
    steering: Table[Signal]  # the same for forecasts, which need only what the rules use
    edges: Floats
    tests: Table[Test]
    clock_edges: Floats  # the times of day at which a rule or a signal may change
    zone_changes: Floats
    zone_offsets: Floats
    forecast_steps: int
    blank: Table[Memory]  # one
    spare: Table[Memory]  # one


def context_of(model: Hmm, settings: Settings, until_steps: int) -> Context | None:
    """None lets the compiler leave all of this out, for a model that has no use for it."""
    context = model.context
    if not context:
        return None
    edges: list[float] = []
    signals, steering = (
        _signals(model, edges, for_forecasts=False),
        _signals(model, edges, for_forecasts=True),
    )
    changes, offsets = offsets_of(context.zone) if context.reads_clock else ([], [0.0])
    longest = max(settings.horizons.values(), default=-1) if context.rules else -1
    return Context(
        signals,
        steering,
        np.array(edges, np.float64),
        _tests(model),
        np.array(sorted(_clock_edges(model)), np.float64),
        np.array(changes, np.float64),
        np.array(offsets),
        max(math.ceil(longest), until_steps, longest >= 0),
        Memory.table(1),
        Memory.table(1),
    )


def _signals(model: Hmm, edges: list[float], *, for_forecasts: bool) -> Table[Signal]:
    """Their edges are added to `edges`."""
    signals, rules = model.context.signals, model.context.rules
    scoring = {} if for_forecasts else {name: s for s in model.sensors for name in s.names}
    using = [] if for_forecasts else [sensor for sensor in model.sensors if sensor.uses]
    tested = {name for rule in rules for name in rule.tests}
    sources: set[str] = set()
    table = Signal.table(len(signals))
    for signal, row in reversed(list(zip(signals, table, strict=True))):
        name, spec = signal.name, signal.spec
        if for_forecasts and name not in tested | sources:
            continue
        row.formula, row.target = Formula[signal.operation.upper()], model.columns[name]
        row.over, row.first = signal.over, spec.first or 0
        row.counter, row.scaled, row.least_sd = spec.counter, spec.scaled, spec.least_sd
        row.source, channel = model.columns.get(signal.source, 0), model.channels.get(signal.source)
        if channel and signal.operation == "interval":
            row.watched = channel.column
        elif channel and channel.sensor.reduce not in ("changed", "count"):
            row.watched = channel.column if signal.operation in ("changed", "rose") else -1

        scorers = [s for s in using if name in s.uses] + (
            [scoring[name]] if name in scoring else []
        )
        thresholds = [sensor.thresholds_of(name) for sensor in scorers]
        needs_memory = signal.operation in AVERAGES and not for_forecasts
        row.is_exact = any(each is None for each in thresholds) or needs_memory or name in sources
        own = {edge for each in thresholds if each is not None for edge in each.tolist()}
        for low, high in (part for rule in rules for part in rule.tests.get(name, ())):
            own |= {low, math.nextafter(high, math.inf)}
        row.edges_start, row.edges_end = len(edges), len(edges) + len(own)
        edges += sorted(own)
        sources.add(signal.source)
    return table


def _tests(model: Hmm) -> Table[Test]:
    columns = model.columns | {TIME_OF_DAY: TIME_OF_DAY_COLUMN, WEEKDAY: WEEKDAY_COLUMN}
    clauses = [
        (number, columns[name], ranges)
        for number, rule in enumerate(model.context.rules, 1)
        for name, ranges in rule.tests.items()
    ]
    table = Test.table(sum(len(ranges) for _, _, ranges in clauses))
    table[:] = [
        (rule, clause, column, low, high)
        for clause, (rule, column, ranges) in enumerate(clauses)
        for low, high in ranges
    ]
    return table


def _clock_edges(model: Hmm) -> set[float]:
    """Midnight is always among them, as the end of the day."""
    context = model.context
    edges = {DAY} if context.reads_clock else set()
    if any(signal.operation == "hour" for signal in context.signals):
        edges |= {hour * HOUR for hour in range(1, 24)}
    for rule in context.rules:
        edges |= {edge for low, high in rule.tests.get(TIME_OF_DAY, ()) for edge in (low, high + 1)}
    return edges
