"""A model's signals and rules, in words."""

import math
from collections.abc import Iterator

import numpy as np

from streamfilter.durations import format_duration
from streamfilter.hmm.chain import Chain
from streamfilter.hmm.model import Hmm
from streamfilter.hmm.parameters import percent
from streamfilter.hmm.rules import Rule
from streamfilter.hmm.signals import Signal

MOST_MOVES = 12  # of one rule

_SIGNALS = {
    "changed": "true in a step in which {x} changes",
    "rose": "true in a step in which {x} becomes true",
    "since": "the seconds since {x} was last true",
    "average": "the average of {x} over about {over}",
    "trend": "how far {x} is above its average over about {over}",
    "spread": "the average size of {x}'s change from step to step, over about {over}",
    "rate": "the change of {x} each second",
    "interval": "the seconds between the last two readings of {x}",
    "baseline": "how far {x} is above the mean of the entity's first {first:,} values",
    "hour": "the hour, from 0 to 23",
    "weekday": "the day of the week, from 0 for Monday",
}


def explain_context(model: Hmm) -> Iterator[str]:
    context = model.context
    for signal in context.signals[:MOST_MOVES]:
        yield f"  The signal {signal.name} is {_signal(model, signal)}."
    if len(context.signals) > MOST_MOVES:
        yield f"  There are {len(context.signals) - MOST_MOVES} more signals."
    for number, rule in enumerate(context.rules, 1):
        yield f"  Rule {number}, {rule}{', unless one above matches' * (number > 1)}:"
        yield from (f"      {move}." for move in _moves(model, rule))
    if context.reads_clock:
        yield f"  The clock is that of {context.spec.timezone or 'the machine; see `timezone`'}."
    used = {name for sensor in model.sensors for name in (*sensor.names, *sensor.uses)}
    used |= {name for rule in context.rules for name in rule.tests}
    for signal in context.signals:
        if signal.name not in used | {other.source for other in context.signals}:
            yield f"  Note: nothing uses the signal {signal.name}; it only shows in the API."


def _signal(model: Hmm, signal: Signal) -> str:
    over = format_duration(signal.over) if model.step else f"{signal.over:g} steps"
    text = _SIGNALS[signal.operation].format(
        x=signal.source, over=over, first=signal.spec.first or 0
    )
    return (
        text
        + ", in their standard deviations" * signal.spec.scaled
        + ", unless it falls" * signal.spec.counter
    )


def _moves(model: Hmm, rule: Rule) -> Iterator[str]:
    names, chain = model.states.names, rule.chain
    stays, moves = chain.mean_stay(), chain.transitions if chain.rates is None else chain.rates
    changed = np.flatnonzero(rule.overrides.stay | rule.overrides.next).tolist()
    if not changed:
        yield "the states move as usual"
    for state in changed[:MOST_MOVES]:
        if math.isinf(stays[state]):
            yield f"{names[state]} is not left"
            continue
        shares = {names[i]: moves[state, i] * stays[state] for i in range(len(names)) if i != state}
        likeliest = sorted(
            (name for name in shares if shares[name]), key=lambda name: -shares[name]
        )
        targets = [f"{name} {percent(shares[name])}" for name in likeliest[:4]]
        then = likeliest[0] if len(likeliest) == 1 else ", ".join(targets)
        yield f"{names[state]} lasts {stay_in(model, chain, state)}, then {then}"


def stay_in(model: Hmm, chain: Chain, state: int) -> str:
    mean = chain.mean_stay()[state]
    if state in chain.spreads:
        return f"{span(model, mean)}, give or take {span(model, mean * chain.spreads[state])}"
    return "for ever" if math.isinf(mean) else f"{span(model, mean)} on average"


def span(model: Hmm, steps: float) -> str:
    return format_duration(steps * model.step) if model.step else f"{steps:,.1f} steps"
