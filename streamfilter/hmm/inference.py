"""Filtering, smoothing and best paths over whole sequences."""

from typing import NamedTuple

import numpy as np

from streamfilter.hmm.chain import Chain, log
from streamfilter.hmm.forward import filter_sequences
from streamfilter.hmm.hindsight import best_paths, smooth_sequences
from streamfilter.hmm.jit import Floats, Ints
from streamfilter.hmm.model import Hmm


class Sequences(NamedTuple):
    """The evidence of consecutive steps, for one or more entities laid end to end."""

    values: Floats  # steps by the model's columns; NaN is missing
    bounds: Ints  # where each sequence starts, then where the last one ends
    labels: Ints | None = None  # each step's known state, or -1

    def part(self, start: int, stop: int) -> "Sequences":
        stop = min(stop, len(self.values))
        bounds = np.unique(np.clip(self.bounds, start, stop)) - start
        labels = None if self.labels is None else self.labels[start:stop]
        return Sequences(self.values[start:stop], bounds, labels)

    def without(self, start: int, stop: int) -> "Sequences":
        """What follows the gap begins a new sequence."""
        bounds = self.bounds - np.clip(self.bounds - start, 0, stop - start)
        labels = None if self.labels is None else np.delete(self.labels, slice(start, stop))
        values = np.delete(self.values, slice(start, stop), axis=0)
        return Sequences(values, np.union1d(bounds, [start]), labels)


class Inference(NamedTuple):
    beliefs: Floats
    log_likelihood: float  # of the possible steps
    impossible: int


def filtered(model: Hmm, data: Sequences) -> Inference:
    return filter_scores(model.chain, data.bounds, _log_likelihoods(model, data))


def filter_scores(chain: Chain, bounds: Ints, log_likelihoods: Floats) -> Inference:
    """`log_likelihoods` is overwritten."""
    inference = _forward(chain, bounds, log_likelihoods)
    np.maximum(inference.beliefs, 0.0, out=inference.beliefs)
    return inference


def smoothed(model: Hmm, data: Sequences, moves: Floats | None = None) -> Inference:
    """If `moves` is given, it receives the expected transitions from each state to each."""
    priors = _log_likelihoods(model, data)
    inference = _forward(model.chain, data.bounds, priors)
    states = len(model.states)
    counts = np.zeros((0 if moves is None else states, states))
    arrivals = model.chain.transitions.T.copy()
    smooth_sequences(arrivals, data.bounds, priors, inference.beliefs, counts, np.empty(states))
    if moves is not None:
        moves[:] = counts.T
    return inference


def best_path(model: Hmm, data: Sequences) -> Ints:
    path = np.empty(len(data.values), np.int64)
    chain, work = model.chain, _log_likelihoods(model, data)
    spare = np.empty(len(model.states))
    best_paths(log(chain.initial), log(chain.transitions), data.bounds, work, path, spare)
    return path


def _forward(chain: Chain, bounds: Ints, work: Floats) -> Inference:
    beliefs, spare = np.empty_like(work), np.empty(len(chain.initial))
    totals = filter_sequences(chain.initial, chain.transitions, bounds, work, beliefs, spare)
    return Inference(beliefs, *totals)


def _log_likelihoods(model: Hmm, data: Sequences) -> Floats:
    scores = model.log_likelihoods(data.values)
    if data.labels is not None:
        labels = data.labels[:, None]
        scores[(labels >= 0) & (labels != np.arange(len(model.states)))] = -np.inf
    return scores
