"""The stays in one state that data shows, in steps that are long enough for stages."""

import logging
import math
from typing import NamedTuple, Self

import numpy as np

from streamfilter.data.source import Rows
from streamfilter.engine.settings import Settings
from streamfilter.errors import UserError
from streamfilter.hmm.inference import Sequences, smoothed
from streamfilter.hmm.jit import Flags, Floats, Ints
from streamfilter.hmm.model import Hmm
from streamfilter.learning.episodes import stretches
from streamfilter.learning.joining import in_joined_steps, steps_in_one
from streamfilter.learning.reporting import period_of, resolution_of, spoken_steps
from streamfilter.offline.steps import Steps

log = logging.getLogger(__name__)

MOST_TAKES, ENOUGH_TAKES = 6, 100  # of one stay, and of all


class Take(NamedTuple):
    """A stay may begin anywhere in a joined step. This is how it looks if it does at one place."""

    steps: Floats
    glimpses: Floats  # what each step shows when it has only just begun


class Stays(NamedTuple):
    ratio: int  # how many steps are joined
    resolution: float  # for how many joined steps a change may go unreported
    periods: dict[str, float]  # of each sensor that reports by the clock, in those too; or 0
    data: Sequences  # in those, each with its state as a label
    spans: Ints  # where each stay starts and stops there
    takes: list[list[Take]]  # by stay

    @property
    def lengths(self) -> Floats:
        return np.array([np.mean([len(take.steps) for take in own]) for own in self.takes])

    def only(self, chosen: Ints) -> Self:
        return self._replace(spans=self.spans[chosen], takes=[self.takes[i] for i in chosen])


def find_stays(
    start: Hmm, state: int, settings: Settings, rows: Rows, fine: Steps, loads: Flags | None
) -> Stays:
    """Without `loads`, START and any labels say which of the `fine` steps are in the state."""
    shares = start.by_group(smoothed(start, fine.sequences).beliefs)
    is_inside = shares[:, state] > 0.5 if loads is None else loads
    stays = stretches(is_inside, fine.sequences.bounds)
    stays = stays[np.diff(stays)[:, 0] > 1]
    if not len(stays):
        name = start.published.names[state]
        raise UserError(f"the data has no stay in {name!r} from its beginning to its end")
    ratio = 1 if rows.stamps is None else steps_in_one(start, np.diff(stays)[:, 0], settings)
    if brief := np.count_nonzero(is_brief := np.diff(stays)[:, 0] <= ratio):
        log.warning("%d stays are too brief for that step, and get no stages", brief)
    stays = stays[~is_brief]

    count = min(ratio, MOST_TAKES, math.ceil(ENOUGH_TAKES / len(stays)))
    takes: list[list[Take]] = [[] for _ in stays]
    for shift in np.arange(count)[::-1] * ratio // count:
        data, places = in_joined_steps(start, settings, rows, fine, ratio, shift)
        # A stay has the step in which it ends only if it has most of it, or it would seem too long.
        spans = places.take(stays + np.array([0, (ratio - 1) // 2]), mode="clip")
        for own, (first, stop), began in zip(takes, spans, stays[:, 0], strict=True):
            openings = np.searchsorted(places, np.arange(first, stop)).clip(began)
            own.append(Take(data.values[first:stop], fine.sequences.values[openings]))

    shares[:, state] = -1
    labels = np.full(len(data.values), -1)
    labels[places] = np.where(is_inside, state, shares.argmax(axis=1))
    for first, stop in spans:
        labels[first:stop] = state
    resolution = resolution_of(fine, is_inside, start.step) / ratio
    periods = {}
    for name, channel in start.channels.items():
        spoken = spoken_steps(fine, np.isfinite(rows.values[:, channel.column]))
        periods[name] = period_of(spoken, is_inside[spoken]) / ratio
    return Stays(ratio, resolution, periods, data._replace(labels=labels), spans, takes)
