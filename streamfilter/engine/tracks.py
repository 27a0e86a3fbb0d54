"""What the tracker knows of a model, and what it keeps of each entity."""

from typing import NamedTuple

import numpy as np

from streamfilter.engine.leap import Powers, empty_powers
from streamfilter.engine.lookback import Lookback, Ring, Slot, lookback_of
from streamfilter.engine.records import Table
from streamfilter.engine.reports import Sections, sections_of
from streamfilter.engine.settings import Settings
from streamfilter.engine.switching import TIE, Switching, Track
from streamfilter.hmm.forward import copy
from streamfilter.hmm.jit import Floats, Ints, fused_kernel, inlined, kernel
from streamfilter.hmm.model import Hmm


class Tracks(NamedTuple):
    """By place."""

    tracks: Table[Track]
    beliefs: Floats  # packed, as of the last closed step
    slots: Table[Table[Slot]]  # these three are the rings; there are none without `lag`
    filtered: Floats
    scores: Floats


class Scratch(NamedTuple):
    prior: Floats
    before: Floats  # the belief one step before the last that closed
    open_belief: Floats
    no_evidence: Floats
    shares: Floats  # of the published states


class Tracker(NamedTuple):
    step: float
    initial: Floats
    transitions: Floats  # by rule
    links: Ints
    group_of: Ints  # each hidden state's published one
    forecasts: Floats  # from each hidden state: every horizon's prediction, then its reach
    sections: Sections
    switching: Switching
    powers: Powers
    lookback: Lookback
    scratch: Scratch


def tracker_of(model: Hmm, settings: Settings) -> Tracker:
    chain, states = model.hidden, model.size
    horizons = () if model.context.rules else settings.horizons.values()  # see `forecasts`
    predictions = [model.by_group(chain.after(steps)) for steps in horizons]
    reach = [
        chain.reach(model.group_of == state, steps)[:, None]
        for steps in horizons
        for state in settings.reach
    ]
    return Tracker(
        float(model.step),
        chain.initial,
        model.transitions,
        model.links,
        model.group_of,
        np.hstack([np.empty((states, 0)), *predictions, *reach]),
        sections_of(len(model.published), settings),
        _switching_of(model, settings),
        empty_powers(states if model.step else 0),
        lookback_of(model, settings.lag),
        Scratch._make([*np.zeros((4, states)), np.zeros(len(model.published))]),
    )


def _switching_of(model: Hmm, settings: Settings) -> Switching:
    after = np.array(settings.switch_after or [0.0] * len(model.published), np.float64)
    resting = np.zeros(len(after), np.bool_)
    if model.step and after.any():
        shares = model.by_group(model.hidden.stationary())
        resting = shares >= max(settings.switch_at, shares.max()) - TIE
    return Switching(float(settings.switch_at), after, resting, bool(model.step))


@inlined
def ring_of(tracks: Tracks, place: int) -> Ring:
    return Ring(tracks.slots[place], tracks.filtered[place], tracks.scores[place])


@kernel
def copy_track(tracks: Tracks, source: int, place: int) -> None:
    tracks.tracks[place] = tracks.tracks[source]
    copy(tracks.beliefs[source], tracks.beliefs[place])
    for i in range(len(tracks.slots[source])):
        tracks.slots[place][i].rule = tracks.slots[source][i].rule
        tracks.slots[place][i].unsaved = True
        copy(tracks.filtered[source, i], tracks.filtered[place, i])
        copy(tracks.scores[source, i], tracks.scores[place, i])


@fused_kernel
def sum_groups(group_of: Ints, belief: Floats, shares: Floats) -> None:
    """A packed belief in hidden states to plain probabilities of the published ones."""
    for state in range(len(shares)):
        shares[state] = 0.0
    for state in range(len(belief)):
        shares[group_of[state]] += max(belief[state], 0.0)
