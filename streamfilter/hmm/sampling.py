"""Drawing states and readings from a model."""

import numpy as np

from streamfilter.hmm.jit import Floats, Ints, kernel
from streamfilter.hmm.model import Hmm


def sample_path(model: Hmm, steps: int, random: np.random.Generator) -> Ints:
    path = np.empty(steps, np.int64)
    _walk(model.hidden.initial, model.hidden.transitions, random.random(steps), path)
    return path


def sample_values(model: Hmm, states: Ints, random: np.random.Generator) -> Floats:
    """One row of values for each of the given hidden states."""
    columns = [sensor.sample(model.state_of[states], random) for sensor in model.sensors]
    return np.hstack([np.empty((len(states), 0)), *columns])


@kernel
def _walk(initial: Floats, transitions: Floats, draws: Floats, path: Ints) -> None:
    chances = initial
    for t in range(len(path)):
        left = draws[t]
        for state in range(len(chances)):
            if chances[state] > 0 and left >= 0:
                path[t] = state
                left -= chances[state]
        chances = transitions[path[t]]
