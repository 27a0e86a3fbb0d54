"""The stays in one state that data shows, in steps that are long enough for stages."""

import logging
from dataclasses import replace

import numpy as np

from streamfilter.data.source import Rows
from streamfilter.durations import SECOND, format_duration
from streamfilter.engine.settings import Settings
from streamfilter.errors import UserError
from streamfilter.hmm.inference import Sequences, smoothed
from streamfilter.hmm.jit import Flags, Ints
from streamfilter.hmm.model import Hmm
from streamfilter.learning.appliance import in_loads
from streamfilter.learning.episodes import decoded, kinds_by_length, stretches
from streamfilter.offline.steps import Steps, arrange

log = logging.getLogger(__name__)

MOST_IN_A_BRANCH, MOST_IN_ALL = 160, 400  # stages
ROUND_STEPS = (10, 20, 30, 60, 90, 120, 150, 180, 300, 600, 900, 1800, 3600)  # seconds


def find_stays(
    start: Hmm, state: int, settings: Settings, rows: Rows, *, is_load: bool
) -> tuple[int, Sequences, Ints]:
    """How many steps are joined, the data in such steps with their states, and the stays."""
    name = start.published.names[state]
    steps = arrange(start, settings, rows, for_learning=True)
    is_inside = (in_loads if is_load else decoded)(start, steps.sequences, state)
    ratio = _steps_in_one(start, _stays(is_inside, steps.sequences, name), settings)
    coarse = replace(start, step=start.step * ratio)
    others = start.by_group(smoothed(start, steps.sequences).beliefs)
    others[:, state] = -1
    labels = np.where(is_inside, state, others.argmax(axis=1))
    labelled = rows._replace(labels=labels[_lasting_steps(steps)])
    data = arrange(coarse, settings, labelled, for_learning=True, quiet=True).sequences
    return ratio, data, _stays(np.array(data.labels) == state, data, name)


def total_length(lengths: Ints, kinds: list[Ints]) -> float:
    return float(sum(np.median(lengths[kind]) for kind in kinds))


def _lasting_steps(steps: Steps) -> Ints:
    """For each row, a step like the silence after it. Its own may show the reading before."""
    own = np.arange(len(steps.sequences.values))[steps.of_row]
    return own + ~np.isin(own + 1, np.append(own, steps.sequences.bounds))


def _stays(is_inside: Flags, data: Sequences, name: str) -> Ints:
    stays = stretches(is_inside, data.bounds)
    stays = stays[np.diff(stays)[:, 0] > 1]
    if not len(stays):
        raise UserError(f"the data has no stay in {name!r} from its beginning to its end")
    return stays


def _steps_in_one(start: Hmm, stays: Ints, settings: Settings) -> int:
    """A stage lasts about a step, which makes the chain as good as a timer. So steps may join."""
    if not start.step:
        return 1
    lengths = np.diff(stays)[:, 0]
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
