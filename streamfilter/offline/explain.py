"""What a model implies, in words."""

import math
from bisect import bisect_left
from collections.abc import Iterator

import numpy as np

from streamfilter.durations import format_duration
from streamfilter.engine.settings import Settings
from streamfilter.hmm.chain import normalised
from streamfilter.hmm.jit import Floats
from streamfilter.hmm.model import Hmm
from streamfilter.hmm.parameters import percent
from streamfilter.hmm.sensors.base import Sensor
from streamfilter.messages.costs import entity_bytes, format_bytes
from streamfilter.messages.plan import Plan
from streamfilter.offline.explain_context import explain_context, stay_in

MOST_STATES = 12  # that are described one by one


def explain_plan(plan: Plan) -> Iterator[str]:
    for source in plan.inputs:
        how = ", inside the daemon" if source.upstream else ""
        how += f": true if any is {' or '.join(source.any_of)}" if source.any_of else ""
        what = "the availability of " if source.is_availability else ""
        yield f"  Reads {what}{', '.join(source.paths) or 'a step'} from {source.pattern.text}{how}"
    yield f"  Publishes to {plan.destination.topic('{entity}', 'belief')} and …/state"
    yield from explain(plan.model, plan.settings)
    if plan.settings.stale_after < math.inf:
        silence = format_duration(plan.settings.stale_after)
        yield f"  After {silence} with no reading, the state is unknown."
    size, most = format_bytes(entity_bytes(plan)), plan.settings.max_entities
    yield f"  Each entity takes about {size} of memory, and there may be {most:,} of them."
    fed = {name for source in plan.inputs if not source.is_availability for name in source.paths}
    for name in plan.model.channels:
        if name not in fed:
            yield f"  Note: no input feeds {name}."


def explain(model: Hmm, settings: Settings) -> Iterator[str]:
    states, chain = model.states.names, model.hidden
    shown = range(min(len(states), MOST_STATES))
    yield (
        f"  A step is {format_duration(model.step, 6)}."
        if model.step
        else "  Each message is a step."
    )
    for state in shown:
        yield f"  {states[state]} lasts {stay_in(model, model.chain, state)}."
        for sensor in model.sensors:
            yield f"      {sensor.name}: {sensor.describe(state)}"
    if len(states) > MOST_STATES:
        yield f"  There are {len(states) - MOST_STATES} more states."
    for group, members in model.states.groups.items():
        shown_members = ", ".join(members[:MOST_STATES]) + "…" * (len(members) > MOST_STATES)
        yield f"  Outputs say {group} for {shown_members}."
    yield from explain_context(model)
    if model.doubt:
        yield f"  In each step, {percent(model.doubt)} of the belief goes back to `initial`."
    if model.context.rules:
        yield "  Where no rule matches:"
    published = model.published.names
    rest = model.by_group(chain.stationary())
    yield f"  In silence, the belief comes to rest at {_shares(published, rest)}."
    if model.step and 0 < settings.switch_at <= rest.max():
        resting = published[rest.argmax()]
        yield f"  That is above `switch_at`, so silence alone can switch the state to {resting}."
    for sensor in model.sensors:
        if sensor.weight != 1:
            yield f"  The evidence of {sensor.name} has weight {sensor.weight:g}."
        if sensor.hold and len(states) <= MOST_STATES and model.size <= 100:
            yield from _holding(model, settings, sensor)
    origins = [f"from {state}" for state in states]
    first_phases = np.searchsorted(model.state_of, range(len(states)))
    for target in settings.until:
        yield f"  Each belief says how long it will be until {published[target]}."
    for target in settings.reach:
        for horizon, steps in settings.horizons.items():
            chances = _shares(origins, chain.reach(model.group_of == target, steps)[first_phases])
            yield f"  The chance of reaching {published[target]} within {horizon}: {chances}."
    yield from (f"  Note: {note}." for note in _notes(model))


def _shares(names: list[str], shares: Floats) -> str:
    largest = sorted(np.argsort(-shares)[:MOST_STATES])
    return ", ".join(f"{names[i]} {percent(shares[i])}" for i in largest)


def _holding(model: Hmm, settings: Settings, sensor: Sensor) -> Iterator[str]:
    states, published = model.states.names, model.published.names
    is_event = sensor.reduce in ("changed", "count")  # a hold of these says that nothing happens
    values = np.zeros((1, 1)) if is_event else np.unique(sensor.typical(), axis=0)[:MOST_STATES]
    for value, scores in zip(values, model.for_phases(sensor.log_likelihoods(values)), strict=True):
        if scores.max() == -np.inf:
            continue
        step = model.hidden.transitions * np.exp(scores - scores.max())
        effects = []
        for origin, name in enumerate(states):
            first = int(np.searchsorted(model.state_of, origin))
            if switch := _first_switch(model, step, first, settings.switch_at):
                steps, target = switch
                wait = steps * model.step + (
                    settings.switch_after[target] if settings.switch_after else 0
                )
                is_urgent = sensor.reduce == "any" and value[0] and wait == model.step
                when = "at once" if is_urgent else f"in {format_duration(wait)}"
                effects.append(f"{name} to {published[target]} {when}")
        held = "quiet" if is_event else f"at {sensor.name_of(value)}"
        yield f"  {sensor.name} held {held} switches {', '.join(effects) or 'no state'}."


def _first_switch(
    model: Hmm, step: Floats, origin: int, threshold: float
) -> tuple[int, int] | None:
    """From certainty of `origin`: the steps until another state qualifies, and which one."""

    def rival(steps: int) -> int | None:
        belief, square = np.eye(len(step))[origin], step
        with np.errstate(invalid="ignore"):
            for bit in reversed(f"{steps:b}"):
                belief = normalised(belief @ square) if bit == "1" else belief
                square = square @ square / (square @ square).max()
        shares = model.by_group(belief)
        leader, own = int(shares.argmax()), shares[model.group_of[origin]]
        return leader if shares[leader] > own and shares[leader] >= threshold else None

    enough = next((2**power for power in range(25) if rival(2**power) is not None), None)
    if enough is None:
        return None
    steps = bisect_left(range(enough), True, lo=enough // 2, key=lambda n: rival(n) is not None)
    return steps, rival(steps) or 0


def _notes(model: Hmm) -> Iterator[str]:
    states = model.states.names
    for state in np.flatnonzero(np.isinf([c.mean_stay() for c in model.chains]).all(axis=0))[
        :MOST_STATES
    ]:
        yield f"{states[state]} can never be left; only `reset` ends it"
    is_final = np.isinf(model.chain.mean_stay()).any() and len(states) > 1
    for sensor in model.sensors:
        if certainties := sensor.certainties():
            yield (
                f"{sensor.name} has a probability of exactly 0 or 1: it can never be "
                f"{', or '.join(certainties[:4])}, so one faulty reading rules that state out"
            )
        if is_final and sensor.tag in ("gaussian", "multigaussian", "mixture"):
            for name in _without_range(model, sensor)[:MOST_STATES]:
                yield f"give {name} a `range`, or one wild value may lead to a final state"
        if len(states) > 1 and sensor.tells_nothing():
            yield f"{sensor.name} is the same in every state, so it tells them nothing"


def _without_range(model: Hmm, sensor: Sensor) -> list[str]:
    """What receives the values that it scores."""
    sources, found = {signal.name: signal.source for signal in model.context.signals}, []
    for name in sensor.names:
        while name in sources:
            name = sources[name]
        if name and not model.channels[name].sensor.range:
            found.append(model.channels[name].sensor.name)
    return list(dict.fromkeys(found))
