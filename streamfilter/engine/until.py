"""How long until an entity is first in a state."""

import math
from typing import NamedTuple

import numpy as np

from streamfilter.durations import DAY, SECOND
from streamfilter.engine.forecasts import multiply
from streamfilter.engine.records import Table
from streamfilter.engine.runs import Operation, Run
from streamfilter.engine.settings import LEVELS
from streamfilter.hmm.chain import normalised
from streamfilter.hmm.forward import copy
from streamfilter.hmm.jit import Flags, Floats, fused_kernel, kernel
from streamfilter.hmm.model import Hmm

POINTS = 256  # to each doubling of the time; up to twice this many steps, every step is one
LONGEST = 2**36  # steps
FURTHEST_BY_THE_CLOCK = 400 * DAY
_ROUNDING = 1e-9


class Passages(NamedTuple):
    steps: Floats  # the points in time, rising
    arrived: Floats  # by rule, target, point and hidden state: the chance of a visit by then
    powers: Floats  # with rules: by rule, target and n, 2**n steps that never leave the target
    levels: Floats
    step: float  # or 0
    column: int  # of the first result in a report's numbers
    beliefs: Floats  # by target
    spare: Floats
    elapsed: Floats  # from the report to the steps being searched, in its unit; one number


def passages_of(model: Hmm, targets: list[Flags], column: int) -> Passages:
    """Each target says which hidden states are part of it."""
    power = np.array([[c.trapped_in(t).transitions for t in targets] for c in model.hidden_chains])
    steps, powers = [0], [power]
    arrived = [np.broadcast_to(np.array(targets, np.float64), power.shape[:-1])]
    stride = 1
    while steps[-1] < LONGEST:
        for _ in range(POINTS if steps[-1] else 2 * POINTS):
            steps.append(steps[-1] + stride)
            arrived.append((powers[-1] @ arrived[-1][..., None])[..., 0])
        if arrived[-1].min() > LEVELS[-1] or np.array_equal(arrived[-1], arrived[-POINTS]):
            break
        stride *= 2
        powers = [*powers[: len(powers) * bool(model.context.rules)], _squared(powers[-1])]
    while model.context.rules and 2 ** len(powers) <= _steps_ahead(model, steps[-1]):
        powers.append(_squared(powers[-1]))
    return Passages(
        np.array(steps, np.float64),
        np.stack(arrived, axis=2),
        np.stack(powers, axis=2),
        np.array(LEVELS),
        float(model.step),
        column,
        np.zeros((len(targets), model.size)),
        np.zeros(model.size),
        np.zeros(1),
    )


def _squared(matrices: Floats) -> Floats:
    return normalised(matrices @ matrices)


def steps_ahead(model: Hmm, passages: Passages) -> int:
    """How far the rules must be listed."""
    return _steps_ahead(model, int(passages.steps[-1])) if model.context.rules else 0


def _steps_ahead(model: Hmm, slowest: int) -> int:
    if not (model.context.reads_clock and model.step):
        return LONGEST
    return math.ceil(min(2 * slowest + 8 * DAY / model.step, FURTHEST_BY_THE_CLOCK / model.step))


@kernel
def time_until(
    passages: Passages, runs: Table[Run], beliefs: Floats, numbers: Floats, has_rules: bool
) -> None:
    """Fill in reports, given each one's belief in the hidden states. Never is infinity."""
    levels = len(passages.levels)
    for run in runs:
        if not (run.reports or run.operation == Operation.FORECAST):
            continue
        for target in range(len(passages.beliefs)):
            belief = passages.beliefs[target]
            found = numbers[run.event, passages.column + target * levels :][:levels]
            if run.reports:
                passages.elapsed[0] = -seconds_into_step(run.time, passages.step)
                for state in range(len(belief)):
                    belief[state] = max(beliefs[run.event, state], 0.0)
                for level in range(levels):
                    found[level] = math.inf
            if run.reports != has_rules and found[levels - 1] == math.inf:
                count = run.count if has_rules else LONGEST
                _search(passages, passages.arrived[run.rule, target], belief, count, found)
                if has_rules and found[levels - 1] == math.inf:
                    _march(passages.powers[run.rule, target], count, belief, passages.spare)
        if not run.reports:
            passages.elapsed[0] += run.count * _unit(passages)


@fused_kernel
def _search(passages: Passages, arrived: Floats, belief: Floats, count: int, found: Floats) -> None:
    """For each level that is reached within `count` steps of one rule."""
    steps, low = passages.steps, -1
    for level in range(len(found)):
        if found[level] < math.inf:
            continue
        wanted, high = passages.levels[level] - _ROUNDING, len(steps)
        while high - low > 1:
            middle = (low + high) // 2
            if _chance(belief, arrived[middle]) >= wanted:
                high = middle
            else:
                low = middle
        if high == len(steps):
            return
        time = steps[high]
        if high and time - steps[low] > 1:
            before, after = _chance(belief, arrived[low]), _chance(belief, arrived[high])
            time = np.ceil(time - (time - steps[low]) * (after - wanted) / (after - before))
        if time > count:
            return
        found[level] = max(passages.elapsed[0] + time * _unit(passages), 0.0)


@fused_kernel
def seconds_into_step(time: float, step: float) -> float:
    return time % step // SECOND if step else 0.0


@fused_kernel
def _unit(passages: Passages) -> float:
    return passages.step / SECOND if passages.step else 1.0


@fused_kernel
def _chance(belief: Floats, arrived: Floats) -> float:
    total = 0.0
    for state in range(len(belief)):
        total += belief[state] * arrived[state]
    return total


@fused_kernel
def _march(powers: Floats, steps: int, belief: Floats, spare: Floats) -> None:
    for level in range(len(powers)):
        if steps >> level & 1:
            multiply(belief, powers[level], spare)
            copy(spare, belief)
