"""What lies around the stays in a state: the calm before them, and their aftermath."""

from typing import NamedTuple

import numpy as np

from streamfilter.errors import UserError
from streamfilter.hmm.inference import Sequences
from streamfilter.hmm.jit import Flags, Floats, Ints
from streamfilter.hmm.model import Hmm
from streamfilter.hmm.states import States
from streamfilter.learning.branches import estimated, log_likelihoods, with_states

NEAR = 60  # steps; what follows a stay may look like its stages, as a lit display does


class Surroundings(NamedTuple):
    before: Floats  # the evidence of those steps
    after: Floats
    entering: float  # the chance that a stay begins, in a step outside
    followers: Ints  # how many stays each published state has followed


def resting_state(model: Hmm, state: int) -> int:
    """The hidden state that has most of the time outside a published one."""
    return int(((model.hidden.stationary() + 1e-12) * (model.group_of != state)).argmax())


def surroundings_of(model: Hmm, state: int, data: Sequences, stays: Ints) -> Surroundings:
    """Each step of the data has its published state as a label."""
    labels, steps = np.array(data.labels), np.arange(len(data.values))
    rest = resting_state(model, state)
    is_resting = labels == model.group_of[rest]
    if not is_resting.any():
        raise UserError(f"the data is never in {model.published.names[model.group_of[rest]]!r}")
    followers = labels[stays[:, 1]]
    ends_in_rest = stays[followers == model.group_of[rest], 1:]
    is_before = is_resting & np.isin(steps, stays[:, :1] - 1 - np.arange(NEAR))
    is_after = is_resting & np.isin(steps, ends_in_rest + np.arange(NEAR))
    is_before = is_before if is_before.any() else is_resting.copy()
    is_later = is_resting & ~is_after
    is_before[is_later] |= _is_like(data.values[is_before], data.values[is_later], model, rest)
    return Surroundings(
        data.values[is_before],
        data.values[is_after],
        len(stays) / np.count_nonzero(labels != state),
        np.bincount(followers, minlength=len(model.published)),
    )


def _is_like(examples: Floats, values: Floats, model: Hmm, rest: int) -> Flags:
    """Whether each step lies in a stretch that the examples explain better than `rest` does."""
    blank = tuple(with_states(s, States(["like"], {}), [rest]) for s in model.sensors)
    sensors = estimated(blank, examples, np.ones((len(examples), 1)))
    lead = log_likelihoods(sensors, values)[:, 0] - model.log_likelihoods(values)[:, rest]
    stretch = np.arange(len(values)) // NEAR
    return np.bincount(stretch, lead)[stretch] > 0
