"""Moving beliefs and states to a model with other states, or another `lag`."""

import numpy as np

from streamfilter.engine.entities import Entities
from streamfilter.engine.layout import RINGS, Layout
from streamfilter.engine.reports import STATE_BASE, UNKNOWN
from streamfilter.engine.switching import NONE
from streamfilter.hmm.chain import log, normalised
from streamfilter.hmm.forward import LOG_TINY
from streamfilter.hmm.jit import Floats, Ints
from streamfilter.hmm.model import Hmm
from streamfilter.hmm.values import word

NEWCOMER = 1e-12  # the share of its `initial` chance that a new state starts with


def carry_beliefs(
    old: Entities, new: Entities, model: Hmm, copies: slice, last_scores: Floats | None
) -> list[str]:
    """Returns what could not be kept. With `last_scores`, one more step closes on that evidence."""
    before, after = old.layout, new.layout
    tracks, beliefs = new.used("tracks")[:, copies], new.used("beliefs")[:, copies]
    tracks[:] = old.used("tracks")[:, copies]
    heirs = _heirs(before, after)
    is_reordering = sorted(heirs) == [[state] for state in range(len(after.states))]
    order = [heir[0] for heir in heirs] if is_reordering else []
    if is_reordering and last_scores is None:
        beliefs[..., order] = old.used("beliefs")[:, copies]
    else:
        source, initial = old.used("beliefs")[:, copies], model.hidden.initial
        inherited = np.tensordot(source, _shares(heirs, initial), 1) + _newcomers(heirs, initial)
        with np.errstate(invalid="ignore"):  # a belief with no step behind it may be all zeros
            beliefs[:] = normalised(inherited)
        # That is exact but for the beliefs that need logarithms, or have no step behind them.
        is_hard = (source < 0).any(axis=-1) | (tracks["steps"] == 0) | (last_scores is not None)
        logs = _inherited(_unpacked(source[is_hard]), heirs, initial)
        if last_scores is not None:
            logs[tracks["steps"][is_hard] == 0] = log(initial)
            with_scores = logs + last_scores[np.nonzero(is_hard)[0]]
            logs = np.where(np.isfinite(with_scores).any(axis=-1, keepdims=True), with_scores, logs)
            tracks["steps"] += 1
        logs -= np.logaddexp.reduce(logs, axis=-1, keepdims=True)
        beliefs[is_hard] = np.where((logs > LOG_TINY) | np.isneginf(logs), np.exp(logs), logs)

    successors = _successors(before, after, heirs)
    for field in ("current", "rival", "shown"):
        states = tracks[field].copy()  # once, out of its records
        tracks[field] = np.where(states < 0, states, successors[states])
    told = new.used("told")
    told[:] = old.used("told")
    said = successors[(told["state"] - STATE_BASE).clip(UNKNOWN)] + STATE_BASE
    told["state"] = np.where(told["state"] < STATE_BASE, told["state"], said)
    lines = new.used("timelines")[:, copies]
    lines["doubted"] |= lines["begun"] & (tracks["current"] == NONE)

    if (
        is_reordering
        and last_scores is None
        and (before.lag, before.rules) == (after.lag, after.rules)
    ):
        for key in RINGS[1:]:
            new.used(key)[:, copies][..., order] = old.used(key)[:, copies]
        slots = new.used("slots")[:, copies]
        slots["rule"] = old.used("slots")["rule"][:, copies]
    else:
        tracks["first_remembered"] = np.maximum(tracks["steps"], 1)
        if after.lag:
            new.used("filtered")[:, copies] = beliefs[:, :, None]
            new.used("scores")[:, copies] = _unpacked(beliefs)[:, :, None]
    return [
        f"the belief in the state {state!r}, which is gone; entities in it are unknown until heard"
        for state, heir in zip(before.states, heirs, strict=True)
        if not heir
    ]


def _unpacked(beliefs: Floats) -> Floats:
    """As logarithms."""
    return np.where(beliefs < 0, beliefs, log(np.abs(beliefs)))


def _heirs(before: Layout, after: Layout) -> list[list[int]]:
    """For each old state, the new ones that share its probability; none if that cannot be told."""
    named: dict[str, list[int]] = {}
    for state, (name, group) in enumerate(zip(after.states, after.groups, strict=True)):
        for key in {word(name), word(group)}:
            named.setdefault(key, []).append(state)
    heirs = [
        named.get(word(name)) or named.get(word(group), [])
        for name, group in zip(before.states, before.groups, strict=True)
    ]
    newcomers = sorted(set(range(len(after.states))).difference(*heirs))
    gone = {group for group, heir in zip(before.groups, heirs, strict=True) if not heir}
    if len(gone) == len({after.groups[state] for state in newcomers}) == 1:  # it was renamed
        return [heir or newcomers for heir in heirs]
    return heirs


def _shares(heirs: list[list[int]], initial: Floats) -> Floats:
    """From old states to new. What has no heir is spread as for a new entity."""
    shares = np.zeros((len(heirs), len(initial)))
    for state, heir in enumerate(heirs):
        shares[state, heir or slice(None)] = normalised(initial[heir or slice(None)] + NEWCOMER)
    return shares


def _newcomers(heirs: list[list[int]], initial: Floats) -> Floats:
    return np.where(np.isin(range(len(initial)), [*set().union(*heirs)]), 0, initial * NEWCOMER)


def _inherited(logs: Floats, heirs: list[list[int]], initial: Floats) -> Floats:
    inherited = np.tile(log(_newcomers(heirs, initial)), (len(logs), 1))
    for state, shares in enumerate(_shares(heirs, initial)):
        targets = np.flatnonzero(shares)
        inherited[:, targets] = np.logaddexp(
            inherited[:, targets], logs[:, state, None] + log(shares[targets])
        )
    inherited[np.isneginf(logs).all(axis=-1)] = log(initial)  # no step has closed yet
    return inherited


def _successors(before: Layout, after: Layout, heirs: list[list[int]]) -> Ints:
    """For each old published state, the new one that it has become, or NONE."""
    found: dict[str, set[str | None]] = {group: set() for group in before.published}
    for group, heir in zip(before.groups, heirs, strict=True):
        found[group].update([after.groups[state] for state in heir] or [None])
    positions: dict[str | None, int] = {name: i for i, name in enumerate(after.published)}
    return np.array(
        [positions.get(names.pop(), NONE) if len(names) == 1 else NONE for names in found.values()]
        + [NONE, NONE]  # for the negative values that mean no state
    )
