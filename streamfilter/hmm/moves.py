"""How states follow each other, as a document gives it: `transitions`, or `dwell` and `next`."""

import math
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamfilter.documents import Section
from streamfilter.durations import exact_duration, parse_duration
from streamfilter.errors import UserError, at
from streamfilter.hmm.chain import Chain
from streamfilter.hmm.jit import Floats
from streamfilter.hmm.links import MANY_STATES
from streamfilter.hmm.parameters import Numbers, distribution, distributions, in_order
from streamfilter.hmm.phases import NARROWEST
from streamfilter.hmm.states import States

_NOT_GIVEN: Any = ()


class MovesSpec(Section, kw_only=True):
    transitions: dict[str, Numbers] | list[Numbers] | None = None
    dwell: dict[str, str] | list[str] | None = None
    next: dict[str, Numbers | str] | list[Numbers | str] | None = None


class Overrides(NamedTuple):
    """For each state, whether a rule says how long it stays, and where it goes."""

    stay: NDArray[np.bool_]
    next: NDArray[np.bool_]


def read_chain(spec: MovesSpec, initial: Floats, states: States, step: float) -> Chain:
    if (spec.transitions is None) == (spec.dwell is None):
        raise UserError("give either `transitions`, or `dwell` with a `step`")
    if spec.dwell is None:
        if spec.next is not None:
            raise UserError("goes with `dwell`; `transitions` already says what comes next", "next")
        return Chain(initial, distributions("transitions", spec.transitions, states, states))
    if not step:
        raise UserError("needs the model to have a `step`, such as `step: 10s`", "dwell")
    with at("dwell"):
        stays = in_order(spec.dwell, states)
    successors = _given("next", spec, states)
    rates, spreads = np.zeros((len(states), len(states))), dict[int, float]()
    for i, name in enumerate(states.names):
        with at("dwell", name):
            stay, deviation = parse_stay(stays[i])
            spreads |= {i: deviation / stay} if deviation else {}
            if stay < math.inf and len(states) == 1:
                raise UserError("the only state must last `forever`")
        if stay < math.inf:
            with at("next", name):
                rates[i] = _read_successors(successors[i], states, i) * step / stay
    return replace(Chain.from_rates(initial, rates), spreads=spreads)


def parse_stay(text: str) -> tuple[float, float]:
    """The mean, and the standard deviation or 0."""
    first, *rest = re.split(r"±|\+/?-", text, maxsplit=1)
    mean = parse_duration(first, allow_forever=not rest)
    deviation = parse_duration(rest[0]) if rest else 0.0
    if rest and deviation < mean * NARROWEST * 0.999:
        raise UserError(f"the spread must be at least {NARROWEST:.0%} of the mean")
    return mean, deviation


def spell_stay(mean: float, deviation: float, spell: Callable[[float], str]) -> str:
    return f"{spell(mean)} ± {spell(deviation)}" if deviation else spell(mean)


def read_overriding(
    spec: MovesSpec, usual: MovesSpec, initial: Floats, states: States, step: float
) -> tuple[Chain, Overrides]:
    """The states that `spec` does not name move as usual."""
    keys = ("transitions",) if usual.dwell is None else ("dwell", "next")
    for key in MovesSpec.__struct_fields__:
        if getattr(spec, key) is not None and key not in keys:
            raise UserError(f"the model has `{keys[0]}`, so its rules must use that too", key)
    merged, is_given = {}, []
    for key in keys:
        own, shared = _given(key, spec, states), _given(key, usual, states)
        is_given.append(np.array([item is not _NOT_GIVEN for item in own]))
        merged[key] = [
            a if is_own else b for a, b, is_own in zip(own, shared, is_given[-1], strict=True)
        ]
    return read_chain(MovesSpec(**merged), initial, states, step), Overrides(
        is_given[0], is_given[-1]
    )


def _given(key: str, spec: MovesSpec, states: States) -> list[Any]:
    with at(key):
        return in_order(getattr(spec, key) or {}, states, default=_NOT_GIVEN)


def _read_successors(given: Numbers | str, states: States, origin: int) -> Floats:
    if not given:
        return np.where(np.arange(len(states)) == origin, 0, 1 / (len(states) - 1))
    shares = distribution({given: 1.0} if isinstance(given, str) else given, states, without=origin)
    if shares[origin]:
        raise UserError("a state cannot lead to itself; its `dwell` says how long it stays")
    return shares


def moves_document(
    chain: Chain, states: States, step: float, only: Overrides | None = None
) -> dict[str, Any]:
    names, everyone = states.names, np.ones(len(states), np.bool_)
    stay_of, next_of = (np.flatnonzero(mask).tolist() for mask in only or (everyone, everyone))
    if chain.rates is None:
        rows = [dict(zip(names, row, strict=True)) for row in chain.transitions.tolist()]
        if len(names) >= MANY_STATES:
            rows = [{name: share for name, share in row.items() if share} for row in rows]
        return {"transitions": {names[i]: rows[i] for i in stay_of}}
    stays, rates = chain.mean_stay().tolist(), chain.rates.tolist()

    def spelt(state: int) -> str:
        mean, spread = stays[state] * step, chain.spreads.get(state)
        return spell_stay(mean, mean * spread if spread else 0, exact_duration)

    document = {
        "dwell": {names[i]: spelt(i) for i in stay_of},
        "next": {
            names[i]: {
                to: rate * stays[i] for to, rate in zip(names, rates[i], strict=True) if rate > 0
            }
            for i in next_of
            if stays[i] < math.inf
        },
    }
    return {key: part for key, part in document.items() if part or not only}
