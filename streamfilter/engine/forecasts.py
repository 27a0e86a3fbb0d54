"""Forecasts under rules. They follow the clock; held values stay, and nothing new happens."""

import math
from typing import NamedTuple

import numpy as np

from streamfilter.engine import signals
from streamfilter.engine.context import Context
from streamfilter.engine.records import Record, Table
from streamfilter.engine.reports import Sections
from streamfilter.engine.runs import AHEAD, Operation, Run, Runs, add_run, is_full, latest_evidence
from streamfilter.engine.settings import Settings
from streamfilter.engine.timeline import Lines, Timing, copy_line, take_step_evidence
from streamfilter.engine.tracks import sum_groups
from streamfilter.hmm.chain import normalised
from streamfilter.hmm.forward import copy
from streamfilter.hmm.jit import Floats, Ints, fused_kernel, kernel
from streamfilter.hmm.model import Hmm


@kernel
def begin_ahead(timing: Timing, context: Context, lines: Lines, runs: Runs, place: int) -> None:
    """Copy the timeline that was reported on, and finish its open step."""
    copy_line(lines, place, AHEAD)
    line, holds = lines.timelines[AHEAD], lines.holds[AHEAD]
    runs.cursor[0].steps_ahead = 0
    if timing.step:
        for hold in holds:
            hold.until = math.inf if hold.until > line.newest else hold.until
        _step_ahead(timing, context, lines, runs)
        runs.cursor[0].used -= 1
        line.newest = (line.newest // timing.step + 1) * timing.step


@kernel
def list_rules_ahead(timing: Timing, context: Context, lines: Lines, runs: Runs) -> bool:
    """Add a run for each stretch of one rule. Returns False if the buffer filled first."""
    cursor, line = runs.cursor[0], lines.timelines[AHEAD]
    while cursor.steps_ahead < context.forecast_steps:
        if is_full(runs):
            return False
        same_for, left = (
            _step_ahead(timing, context, lines, runs),
            context.forecast_steps - cursor.steps_ahead,
        )
        count = int(min(1 + same_for, left)) if timing.step else left
        time = count * timing.step
        signals.pass_time(
            context.steering, lines.memories[AHEAD], latest_evidence(runs), time - timing.step
        )
        line.newest, cursor.steps_ahead = line.newest + time, cursor.steps_ahead + count
        run, before = runs.table[cursor.used - 1], runs.table[cursor.used - 2]
        run.count = count
        if cursor.used > 1 and before.operation == Operation.FORECAST and before.rule == run.rule:
            before.count, cursor.used = before.count + count, cursor.used - 1
    return True


@fused_kernel
def _step_ahead(timing: Timing, context: Context, lines: Lines, runs: Runs) -> float:
    """Add a run with the rule of one step. Returns for how many more it stays."""
    start, step = lines.timelines[AHEAD].newest, timing.step
    run, evidence = add_run(runs, Operation.FORECAST, AHEAD, start, math.inf), latest_evidence(runs)
    if step:
        take_step_evidence(timing, lines.holds[AHEAD], start, evidence)
        start = start // step * step
    memories = lines.memories[AHEAD]
    run.rule, same_for = signals.work_out(
        context, context.steering, memories, evidence, start, step, True
    )
    return same_for


class Progress(Record):
    steps: int
    horizons: int  # that are done


class Forecaster(NamedTuple):
    """Variant 0 is the chain itself. Each further one never leaves a state of `reach`."""

    horizons: Floats  # in steps, rising
    positions: Ints  # of each in the report
    powers: Floats  # by rule, variant and n: the matrix of 2**n steps
    fractions: Floats  # by rule, variant and horizon: the matrix of its last part of a step
    group_of: Ints
    targets: Ints
    sections: Sections
    beliefs: Floats  # by variant
    spare: Floats
    shares: Floats
    progress: Table[Progress]  # one


def forecaster_of(model: Hmm, settings: Settings, sections: Sections) -> Forecaster:
    horizons, states = np.array(list(settings.horizons.values())), model.size
    positions = np.argsort(horizons)
    chains = [
        [chain, *(chain.trapped_in(model.group_of == target) for target in settings.reach)]
        for chain in model.hidden_chains
    ]
    powers = [np.array([[chain.transitions for chain in variants] for variants in chains])]
    while 2 ** len(powers) <= horizons.max():
        powers.append(normalised(powers[-1] @ powers[-1]))
    parts = horizons[positions] % 1 if (horizons % 1).any() else []
    fractions = [
        [[chain.after(part) for part in parts] for chain in variants] for variants in chains
    ]
    return Forecaster(
        horizons[positions],
        positions,
        np.stack(powers, axis=2),
        np.reshape(fractions, (len(chains), len(chains[0]), len(parts), states, states)),
        model.group_of,
        np.array(settings.reach, np.int64),
        sections,
        np.zeros((len(chains[0]), states)),
        np.zeros(states),
        np.zeros(len(model.published)),
        Progress.table(1),
    )


@kernel
def forecast(forecaster: Forecaster, runs: Table[Run], beliefs: Floats, numbers: Floats) -> None:
    """Fill in reports' predictions and `reach`, given each one's belief in the hidden states."""
    progress, horizons = forecaster.progress[0], forecaster.horizons
    for run in runs:
        if run.reports:
            progress.steps = progress.horizons = 0
            for variant in range(len(forecaster.beliefs)):
                copy(beliefs[run.event], forecaster.beliefs[variant])
        elif run.operation == Operation.FORECAST:
            end = progress.steps + run.count
            while progress.horizons < len(horizons):
                is_reached = horizons[progress.horizons] <= end
                _march(
                    forecaster, run.rule, int(horizons[progress.horizons]) if is_reached else end
                )
                if not is_reached:
                    break
                _write(forecaster, run.rule, progress.horizons, numbers[run.event])
                progress.horizons += 1


@fused_kernel
def _march(forecaster: Forecaster, rule: int, until: int) -> None:
    progress = forecaster.progress[0]
    steps, progress.steps = until - progress.steps, until
    for variant in range(len(forecaster.beliefs)):
        for level in range(forecaster.powers.shape[2]):
            if steps >> level & 1:
                belief = forecaster.beliefs[variant]
                multiply(belief, forecaster.powers[rule, variant, level], forecaster.spare)
                copy(forecaster.spare, belief)


@fused_kernel
def _write(forecaster: Forecaster, rule: int, horizon: int, numbers: Floats) -> None:
    at, position, shares = forecaster.sections, forecaster.positions[horizon], forecaster.shares
    for variant in range(len(forecaster.beliefs)):
        belief = forecaster.beliefs[variant]
        if forecaster.horizons[horizon] % 1:
            multiply(belief, forecaster.fractions[rule, variant, horizon], forecaster.spare)
            belief = forecaster.spare
        sum_groups(forecaster.group_of, belief, shares)
        if variant:
            place = at.reach + position * len(forecaster.targets) + variant - 1
            numbers[place] = shares[forecaster.targets[variant - 1]]
        else:
            copy(shares, numbers[at.predictions + position * len(shares) :])


@fused_kernel
def multiply(belief: Floats, matrix: Floats, result: Floats) -> None:
    for j in range(len(result)):
        result[j] = 0.0
    for i in range(len(belief)):
        if belief[i] > 1e-18:  # most of a long chain's are not
            for j in range(len(result)):
                result[j] += belief[i] * matrix[i, j]
