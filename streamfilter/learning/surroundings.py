"""What lies around the stays in a state: the calm before them, and their aftermath."""

from typing import NamedTuple

import numpy as np

from streamfilter.errors import UserError
from streamfilter.hmm.inference import Sequences
from streamfilter.hmm.jit import Flags, Floats, Ints
from streamfilter.hmm.model import Hmm
from streamfilter.hmm.states import States
from streamfilter.learning.stage_sensors import estimated, log_likelihoods, with_states

NEAR = 60  # steps; what follows a stay may look like its stages, as a lit display does
LEEWAY = 0.1  # by which START may explain a calm stretch better, in nats a step
STIRRING = 4  # how much less likely than is usual in the calm, in nats


class Surroundings(NamedTuple):
    before: Floats  # the evidence of those steps
    after: Floats
    entering: float  # the chance that a stay begins, in a step outside
    followers: Ints  # how many stays each published state has followed
    calm: Ints  # how many steps of `before` each rule had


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
    is_before = _calm(model, rest, data.values, is_before, is_resting & ~is_after)
    rules = data.rules if len(data.rules) else np.zeros_like(steps)
    return Surroundings(
        data.values[is_before],
        data.values[is_after],
        len(stays) / np.count_nonzero(labels != state),
        np.bincount(followers, minlength=len(model.published)),
        np.bincount(rules[is_before], minlength=len(model.chains)),
    )


def _calm(model: Hmm, rest: int, values: Floats, is_example: Flags, is_other: Flags) -> Flags:
    """The examples, and the other stretches that they explain about as well as `rest` does."""
    blank = tuple(with_states(s, States(["calm"], {}), [rest]) for s in model.sensors)
    sensors = estimated(blank, values[is_example], np.ones((is_example.sum(), 1)))
    scores = log_likelihoods(sensors, values)[:, 0]
    lead = (scores - log_likelihoods(blank, values)[:, 0])[is_other]
    is_calm, stretch = is_example.copy(), np.arange(len(lead)) // NEAR
    is_calm[is_other] |= np.bincount(stretch, lead + LEEWAY)[stretch] > 0
    # A stirring that came to nothing is one event, however long it lasted.
    is_stirring = scores < np.median(scores[is_calm]) - STIRRING
    return np.asarray(is_calm & ~(is_stirring & np.roll(is_stirring, 1)))
