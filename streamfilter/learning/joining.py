"""Joining a model's steps, so that a stay has few enough for a stage each."""

import logging
from dataclasses import replace

import numpy as np

from streamfilter.data.source import Rows
from streamfilter.durations import SECOND, format_duration
from streamfilter.engine.settings import Settings
from streamfilter.errors import UserError
from streamfilter.hmm.inference import Sequences
from streamfilter.hmm.jit import Floats, Ints
from streamfilter.hmm.model import Hmm
from streamfilter.learning.episodes import kinds_by_length
from streamfilter.offline.steps import Steps, arrange

log = logging.getLogger(__name__)

MOST_IN_A_BRANCH, MOST_IN_ALL = 160, 400  # stages
ROUND_STEPS = (10, 20, 30, 60, 90, 120, 150, 180, 300, 600, 900, 1800, 3600)  # seconds


def total_length(lengths: Floats, kinds: list[Ints]) -> float:
    return float(sum(np.median(lengths[kind]) for kind in kinds))


def steps_in_one(start: Hmm, lengths: Floats, settings: Settings) -> int:
    """A stage lasts about a step, which makes the chain as good as a timer."""
    if not start.step:
        return 1
    kinds = kinds_by_length(lengths)
    needed = max(
        np.median(lengths[kinds[-1]]) / MOST_IN_A_BRANCH, total_length(lengths, kinds) / MOST_IN_ALL
    )
    if any(channel.sensor.reduce == "count" for channel in start.channels.values()):
        needed = 1
    round_ones = (np.array(ROUND_STEPS) * SECOND / start.step).round(6)
    ratios = [int(r) for r in (1, *round_ones) if r >= needed and r % 1 == 0] or [int(needed) + 1]
    # Each horizon that is a duration must stay a whole number of steps.
    horizons = [start.steps_in(text) for text in settings.horizons if not text.isdigit()]
    near = [*(r for r in ratios if r < 2 * ratios[0]), *range(ratios[0], ratios[0] // 2, -1)]
    ratio = next((r for r in near if not any(steps % r for steps in horizons)), 0)
    if not ratio:
        step = format_duration(ratios[0] * start.step)
        raise UserError(f"needs a step of {step}; make each horizon of `predict` a multiple of it")
    if ratio > 1:
        log.info("the step is now %s", format_duration(ratio * start.step))
    return ratio


def in_joined_steps(
    start: Hmm, settings: Settings, rows: Rows, fine: Steps, ratio: int, shift: int
) -> tuple[Sequences, Ints]:
    """The data in steps that begin `shift` fine ones late, and which holds each fine one."""
    steps = np.arange(len(fine.sequences.values))
    if ratio == 1:
        return fine.sequences, steps
    assert rows.stamps is not None
    early = rows._replace(stamps=rows.stamps - shift * start.step)
    coarse = replace(start, step=start.step * ratio)
    joined = arrange(coarse, settings, early, for_learning=True, quiet=True)
    spoken, first_rows = np.unique(fine.row_steps, return_index=True)
    latest = np.searchsorted(spoken, steps, "right") - 1
    row = first_rows[latest]
    into = (rows.stamps[row] // start.step - shift) % ratio + steps - spoken[latest]
    places = joined.row_steps[row] + (into // ratio).astype(np.int64)
    return joined.sequences, places.clip(max=len(joined.sequences.values) - 1)
