"""Working out a step's signals and its rule, and how long both will stay as they are."""

import math

from streamfilter.durations import DAY, HOUR, SECOND
from streamfilter.engine.context import (
    TIME_OF_DAY_COLUMN,
    WEEKDAY_COLUMN,
    Context,
    Formula,
    Memory,
    Signal,
)
from streamfilter.engine.records import Table
from streamfilter.hmm.edges import count_up_to
from streamfilter.hmm.jit import Floats, fused_kernel, kernel
from streamfilter.hmm.values import LARGEST

SETTLED = 1e-12  # an average that is this near its input, in proportion, has reached it
_THURSDAY = 3  # 1 January 1970


@kernel
def watch(
    context: Context, memories: Table[Memory], values: Floats, time: float, undated: bool
) -> bool:
    """Show a reading to the signals that must not miss what comes and goes in one step.

    Returns whether a `changed` or a `rose` became true.
    """
    fired = False
    for i in range(len(memories)):
        signal, memory = context.signals[i], memories[i]
        if signal.watched < 0 or not math.isfinite(values[signal.watched]):
            continue
        if signal.formula != Formula.INTERVAL:
            is_edge = _is_edge(signal, memory, values[signal.watched]) and not undated
            memory.fired |= is_edge
            fired |= is_edge
        elif not time <= memory.heard:
            memory.level, memory.heard = (time - memory.heard) / SECOND, time
    return fired


@kernel
def work_out(
    context: Context,
    signals: Table[Signal],
    memories: Table[Memory],
    evidence: Floats,
    start: float,
    step: float,
    closes: bool,
) -> tuple[int, float]:
    """Fill in the signals of the step that begins at `start`. Only one that `closes` is remembered.

    Returns its rule, and for how many more steps the same readings would give the same of both.
    """
    time_of_day, weekday, same_for = _read_clock(context, start, step)
    for i in range(len(signals)):
        signal, memory = signals[i], memories[i]
        if signal.formula == Formula.UNUSED:
            continue
        if not closes:
            context.spare[0] = memory
            memory = context.spare[0]
        if signal.formula == Formula.HOUR or signal.formula == Formula.WEEKDAY:
            value = time_of_day // HOUR if signal.formula == Formula.HOUR else weekday
        else:
            edges = context.edges[signal.edges_start : signal.edges_end]
            value, steady_for = _move(signal, memory, evidence[signal.source], edges, step)
            same_for = min(same_for, steady_for)
        memory.value = evidence[signal.target] = value
    return _rule(context, evidence, time_of_day, weekday), same_for


@kernel
def pass_time(
    signals: Table[Signal], memories: Table[Memory], evidence: Floats, time: float
) -> None:
    """Over steps that are like the one with this evidence."""
    for i in range(len(signals)):
        source = evidence[signals[i].source]
        if source != source or (signals[i].formula == Formula.SINCE and source == 0):
            memories[i].elapsed += time


@kernel
def count_seconds(context: Context, memories: Table[Memory], time: float) -> None:
    """Without `step`, time passes between steps."""
    for i in range(len(memories)):
        if (
            context.signals[i].formula == Formula.SINCE
            or context.signals[i].formula == Formula.RATE
        ):
            memories[i].elapsed += time


@fused_kernel
def _read_clock(context: Context, start: float, step: float) -> tuple[float, float, float]:
    """The time of day, the weekday, and how many more steps begin before either matters again."""
    if not len(context.clock_edges):
        return 0.0, 0.0, math.inf
    era = count_up_to(context.zone_changes, start)
    day, time_of_day = divmod(start + context.zone_offsets[era], DAY)
    left = context.clock_edges[count_up_to(context.clock_edges, time_of_day)] - time_of_day
    if era < len(context.zone_changes):
        left = min(left, context.zone_changes[era] - start)
    return time_of_day, (day + _THURSDAY) % 7, (left - 1) // step if step else math.inf


@fused_kernel
def _is_edge(signal: Signal, memory: Memory, value: float) -> bool:
    before, memory.previous = memory.previous, value
    return value > before if signal.formula == Formula.ROSE else abs(value - before) > 0


@fused_kernel
def _move(
    signal: Signal, memory: Memory, x: float, edges: Floats, step: float
) -> tuple[float, float]:
    """The signal's value, and for how many more steps it stays as good as the same."""
    formula = signal.formula
    memory.elapsed += step or (formula != Formula.SINCE and formula != Formula.RATE)
    if formula == Formula.SINCE:
        return _since(signal, memory, x, edges, step)
    if formula == Formula.INTERVAL:
        return memory.level, math.inf
    fired, memory.fired = memory.fired, False
    if x != x:
        return x, math.inf
    elapsed, memory.elapsed = memory.elapsed, 0.0
    if formula == Formula.CHANGED or formula == Formula.ROSE:
        fired = fired if signal.watched >= 0 else _is_edge(signal, memory, x)
        return (1.0, 0.0) if fired else (0.0, math.inf)
    if formula == Formula.BASELINE:
        return _baseline(signal, memory, x), math.inf if memory.count >= signal.first else 0.0
    change, memory.previous = x - memory.previous, x
    if formula == Formula.RATE:
        if elapsed == 0 or (signal.counter and change < 0):
            return math.nan, 0.0
        return change / (elapsed / SECOND), math.inf if change == 0 else 0.0

    target = abs(change) if formula == Formula.SPREAD else x
    level = memory.level - math.expm1(-elapsed / signal.over) * (target - memory.level)
    if level == memory.level or not abs(target - level) > SETTLED * max(abs(target), 1.0):
        level = target
    memory.level = level
    value, limit = (
        x - level if formula == Formula.TREND else level,
        x if formula == Formula.AVERAGE else 0.0,
    )
    is_steady = value == limit and (formula != Formula.SPREAD or change == 0)
    if not signal.is_exact and value == value:
        is_steady = count_up_to(edges, value) == count_up_to(edges, limit)
    return value, math.inf if is_steady else 0.0


@fused_kernel
def _since(
    signal: Signal, memory: Memory, x: float, edges: Floats, step: float
) -> tuple[float, float]:
    if x > 0:
        memory.elapsed, memory.count = 0.0, 1
        return 0.0, math.inf
    if not memory.count:
        return math.nan, math.inf
    seconds = memory.elapsed / SECOND
    passed = count_up_to(edges, seconds)
    if signal.is_exact or not step:
        return seconds, 0.0
    if passed == len(edges) or edges[passed] == math.inf:
        return seconds, math.inf
    return seconds, max((edges[passed] - seconds) * SECOND // step - 1, 0.0)


@fused_kernel
def _baseline(signal: Signal, memory: Memory, x: float) -> float:
    if memory.count < signal.first:  # by Welford's method
        memory.count += 1
        before = memory.level if memory.count > 1 else x
        memory.level = before + (x - before) / memory.count
        memory.squares += (x - before) * (x - memory.level)
    if not signal.scaled:
        return x - memory.level
    if memory.count < signal.first:
        return math.nan
    # Without a least one, any move of a value that never moved is a vast one.
    least = max(signal.least_sd, SETTLED * max(abs(memory.level), 1.0))
    deviation = max(math.sqrt(memory.squares / memory.count), least)
    return min(max((x - memory.level) / deviation, -LARGEST), LARGEST)


@fused_kernel
def _rule(context: Context, evidence: Floats, time_of_day: float, weekday: float) -> int:
    """The first that matches, counted from 1; or 0."""
    tests, passed, matches = context.tests, False, True
    for i in range(len(tests)):
        test, is_last = tests[i], i + 1 == len(tests)
        if test.column == TIME_OF_DAY_COLUMN or test.column == WEEKDAY_COLUMN:
            value = time_of_day if test.column == TIME_OF_DAY_COLUMN else weekday
        else:
            value = evidence[test.column]
        passed |= test.low <= value <= test.high
        if is_last or tests[i + 1].clause != test.clause:
            matches, passed = matches and passed, False
        if is_last or tests[i + 1].rule != test.rule:
            if matches:
                return test.rule
            matches = True
    return 0
