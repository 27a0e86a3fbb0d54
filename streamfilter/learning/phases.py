"""Phases: rows of stages that look alike, and that a machine may cut short or draw out.

A dryer heats until the washing is dry, and then always cools in the same way.
"""

from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from streamfilter.hmm.chain import normalised
from streamfilter.hmm.jit import Floats, Ints
from streamfilter.learning.branches import Branch

SHORTEST = 0.08  # of the branch
CONTRAST = 1.0  # between the two sides of a phase's beginning, in nats a step
UNUSUAL = 0.02  # the chance that some phase is much shorter than in the data; and much longer


def with_loose_phases(branch: Branch) -> Branch:
    moves, width = branch.moves.copy(), max(round(SHORTEST * len(branch.moves)), 3)
    phases = list(pairwise([0, *_beginnings(branch, width)]))
    for first, following in phases:
        moves[first + width // 2 : following, following] += (
            UNUSUAL / len(phases) / (following - first)
        )
        moves[following - 1, following - width] += UNUSUAL / len(phases)
    return branch._replace(moves=normalised(moves))


def _beginnings(branch: Branch, width: int) -> Ints:
    """The stages before and after which `width` stages explain each other's steps worst."""
    contrasts = np.zeros(len(branch.moves))
    for stage in range(width, len(contrasts) - width + 1):
        before, after = slice(stage - width, stage), slice(stage, stage + width)
        lead = _pooled(branch.scores[:, after]) - _pooled(branch.scores[:, before])
        steps = normalised(np.array([branch.weights[:, s].sum(axis=1) for s in (before, after)]))
        contrasts[stage] = (steps[1] - steps[0]) @ lead / 2
    highest = sliding_window_view(np.pad(contrasts, width), 2 * width + 1).argmax(axis=1)
    return np.flatnonzero((highest == width) & (contrasts > CONTRAST))


def _pooled(scores: Floats) -> Floats:
    pooled: Floats = np.logaddexp.reduce(scores.clip(-1e3), axis=1)
    return pooled
