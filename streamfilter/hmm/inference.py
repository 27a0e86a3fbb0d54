"""Filtering, smoothing and best paths over whole sequences."""

from typing import NamedTuple

import numpy as np

from streamfilter.hmm.chain import log
from streamfilter.hmm.forward import filter_sequences
from streamfilter.hmm.hindsight import best_paths, smooth_sequences
from streamfilter.hmm.jit import Flags, Floats, Ints
from streamfilter.hmm.model import Hmm

NO_RULES = np.empty(0, np.int64)


class Sequences(NamedTuple):
    """The evidence of consecutive steps, for one or more entities laid end to end."""

    values: Floats  # steps by the model's columns of evidence; NaN is missing
    bounds: Ints  # where each sequence starts, then where the last one ends
    labels: Ints | None = None  # each step's known published state, or -1
    rules: Ints = NO_RULES  # that moves into each step

    def select(self, steps: slice | Ints, bounds: Ints) -> "Sequences":
        labels = None if self.labels is None else self.labels[steps]
        rules = self.rules[steps] if len(self.rules) else NO_RULES
        return Sequences(self.values[steps], bounds, labels, rules)

    def part(self, start: int, stop: int) -> "Sequences":
        stop = min(stop, len(self.values))
        return self.select(slice(start, stop), np.unique(np.clip(self.bounds, start, stop)) - start)

    def only(self, is_kept: Flags) -> "Sequences":
        """What follows a gap begins a new sequence."""
        kept = np.flatnonzero(is_kept)
        begins = (np.diff(kept, prepend=-2) > 1) | np.isin(kept, self.bounds)
        return self.select(kept, np.append(np.flatnonzero(begins), len(kept)))


class Inference(NamedTuple):
    beliefs: Floats
    log_likelihood: float  # of the possible steps
    impossible: int


def filtered(model: Hmm, data: Sequences) -> Inference:
    return filter_scores(model, data, _log_likelihoods(model, data))


def filter_scores(model: Hmm, data: Sequences, log_likelihoods: Floats) -> Inference:
    """`log_likelihoods` is overwritten."""
    inference = _forward(model, data, log_likelihoods)
    inference.beliefs.clip(0.0, np.inf, out=inference.beliefs)
    return inference


def smoothed(model: Hmm, data: Sequences, moves: Floats | None = None) -> Inference:
    """If `moves` is given, it receives the expected transitions under each rule."""
    priors = _log_likelihoods(model, data)
    inference, states = _forward(model, data, priors), model.size
    counts = np.zeros((len(model.chains), 0 if moves is None else states, states))
    arrivals, spare = model.transitions.transpose(0, 2, 1).copy(), np.empty(states)
    smooth_sequences(
        arrivals, model.links, data.rules, data.bounds, priors, inference.beliefs, counts, spare
    )
    if moves is not None:
        moves[:] = counts.transpose(0, 2, 1)
    return inference


def best_path(model: Hmm, data: Sequences) -> Ints:
    path, spare = np.empty(len(data.values), np.int64), np.empty(model.size)
    initial, work = log(model.hidden.initial), _log_likelihoods(model, data)
    best_paths(
        initial, log(model.transitions), model.links, data.rules, data.bounds, work, path, spare
    )
    return path


def _forward(model: Hmm, data: Sequences, work: Floats) -> Inference:
    initial, spare = model.hidden.initial, np.empty(model.size)
    with np.errstate(over="ignore"):
        beliefs = np.exp(work)
    totals = filter_sequences(
        initial, model.transitions, model.links, data.rules, data.bounds, work, beliefs, spare
    )
    return Inference(beliefs, *totals)


def _log_likelihoods(model: Hmm, data: Sequences) -> Floats:
    scores = model.log_likelihoods(data.values)
    if data.labels is not None:
        labels = data.labels[:, None]
        scores[(labels >= 0) & (labels != model.group_of)] = -np.inf
    return scores
