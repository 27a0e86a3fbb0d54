"""`fit --stages`: ordered stages inside one state, with a branch for each kind of stay.

The state's own members remain, for a stay that is like none in the data.
"""

import logging
from dataclasses import replace

import numpy as np

from streamfilter.data.source import Rows
from streamfilter.durations import MINUTE, format_duration
from streamfilter.engine.settings import Settings
from streamfilter.errors import UserError
from streamfilter.hmm.baum_welch import reestimate_sensors
from streamfilter.hmm.chain import Chain, normalised
from streamfilter.hmm.inference import Sequences
from streamfilter.hmm.jit import Flags, Floats, Ints
from streamfilter.hmm.model import Hmm
from streamfilter.hmm.moves import Overrides
from streamfilter.hmm.sensors.base import Sensor
from streamfilter.hmm.sensors.categorical import Categorical
from streamfilter.hmm.sensors.discrete import Discrete
from streamfilter.hmm.states import States
from streamfilter.learning import branches
from streamfilter.learning.appliance import in_loads, with_finer_bins, working_state
from streamfilter.learning.branches import Branch
from streamfilter.learning.episodes import decoded, kinds_by_length, stretches
from streamfilter.offline.explain_context import span
from streamfilter.offline.steps import arrange

log = logging.getLogger(__name__)

MOST_IN_A_BRANCH, MOST_IN_ALL = 160, 400
AFTERMATH = 60  # steps; what follows a stay may look like its stages, as a lit display does
RAREST = 0.003  # the least chance of any bin or word, in a stage
STRAYING = 1e-5  # a stage's chance, in each step, that the stay is of no known kind
UNKNOWN_KIND = 0.01  # the same, as a stay begins


def with_stages(start: Hmm, state: int, settings: Settings, rows: Rows) -> tuple[Hmm, Sequences]:
    """Also returns the data, in the new model's steps."""
    name = start.published.names[state]
    if len(start.published) == 1 or any(len(sensor.parameters()) == 0 for sensor in start.sensors):
        raise UserError("needs a model with another state, and with sensors that can be learned")
    steps = arrange(start, settings, rows, for_learning=True)
    if rows.labels is None and working_state(start) == state:
        is_inside = in_loads(start, steps.sequences, state)
    else:
        is_inside = decoded(start, steps.sequences, state)
    ratio = _steps_in_one(start, _stays(is_inside, steps.sequences, name))
    coarse = replace(start, step=start.step * ratio)
    labelled = rows._replace(labels=is_inside[steps.of_row].astype(np.int64))
    data = arrange(coarse, settings, labelled, for_learning=True, quiet=True).sequences
    stays = _stays(np.array(data.labels) == 1, data, name)
    episodes = [data.values[first:stop] for first, stop in stays]
    sensors = [_refined(s, np.vstack(episodes)[:, c], data.values[:, c]) for s, c in start.placed]

    lengths, learned = np.diff(stays)[:, 0], []
    kinds = kinds_by_length(lengths)
    for kind in kinds:
        usual, limit = np.median(lengths[kind]), min(MOST_IN_A_BRANCH, 2 * lengths[kind].min())
        count = int(min(usual * min(MOST_IN_ALL / _total(lengths, kinds), 1), limit)) or 1
        guesses = [
            np.linspace(0, count - 1, length).round().astype(int) for length in lengths[kind]
        ]
        own = [episodes[i] for i in kind]
        learned.append(branches.learn_branch(sensors, own, guesses, _estimate))
        log.info("%d stages, from %d stays of about %s", count, len(kind), span(coarse, usual))
    shares = normalised(np.array([len(kind) + 0.5 for kind in kinds]))
    following = np.minimum(stays[:, 1:] + np.arange(AFTERMATH), len(data.values) - 1)
    aftermath = data.values[following[np.array(data.labels)[following] == 0]]
    refined = replace(coarse, sensors=tuple(sensors))
    model = _assembled(refined, ratio, state, learned, shares, aftermath)
    return model, data._replace(labels=None)


def _total(lengths: Ints, kinds: list[Ints]) -> float:
    return float(sum(np.median(lengths[kind]) for kind in kinds))


def _stays(is_inside: Flags, data: Sequences, name: str) -> Ints:
    stays = stretches(is_inside, data.bounds)
    stays = stays[np.diff(stays)[:, 0] > 1]
    if not len(stays):
        raise UserError(f"the data has no stay in {name!r} from its beginning to its end")
    return stays


def _steps_in_one(start: Hmm, stays: Ints) -> int:
    """A stage lasts about a step, which makes the chain as good as a timer. So steps may join."""
    lengths = np.diff(stays)[:, 0]
    kinds = kinds_by_length(lengths)
    needed = max(
        np.median(lengths[kinds[-1]]) / MOST_IN_A_BRANCH, _total(lengths, kinds) / MOST_IN_ALL
    )
    if not start.step or any(c.sensor.reduce == "count" for c in start.channels.values()):
        return 1
    round_ones = np.array([1 / 6, 1 / 3, 1 / 2, 1, 2, 5, 10, 15, 30, 60]) * MINUTE / start.step
    ratio = next(
        (int(r) for r in round_ones.round(6) if r >= needed and r % 1 == 0), int(needed) + 1
    )
    if needed > 1:
        log.info("the step is now %s", format_duration(ratio * start.step))
    return ratio if needed > 1 else 1


def _refined(sensor: Sensor, inside: Floats, everywhere: Floats) -> Sensor:
    has_bins = isinstance(sensor, Categorical) and not sensor.words
    return with_finer_bins(sensor, inside, everywhere) if has_bins else sensor  # type: ignore[arg-type]


def _estimate(sensors: tuple[Sensor, ...], values: Floats, weights: Floats) -> tuple[Sensor, ...]:
    """A stage has few steps of its own, so it also learns from its neighbours and from all."""
    states = sensors[0].states if sensors else States(["none"], {})
    model = Hmm(states, Chain(np.ones(0), np.ones((0, 0))), sensors)
    return _hedged(reestimate_sensors(model, values, _shared(weights)), np.ones(len(states)))


def _hedged(sensors: tuple[Sensor, ...], is_stage: Floats) -> tuple[Sensor, ...]:
    steps = is_stage / (2 * RAREST)
    return tuple(s.hedged(steps) if isinstance(s, Discrete) else s for s in sensors)


def _shared(weights: Floats) -> Floats:
    return branches.blurred(weights, 0.3) + 0.4 / len(weights)


def _assembled(
    start: Hmm, ratio: int, state: int, learned: list[Branch], shares: Floats, aftermath: Floats
) -> Hmm:
    """Its states are those of `start`, one for just after a stay, and then the stages."""
    is_member = start.group_of == state
    time = start.hidden.stationary() + 1e-12
    rest = int((time * ~is_member).argmax())
    states = _states(start, state, rest, learned)
    is_old = np.arange(len(states)) < start.size
    sources = np.append(start.state_of, [start.state_of[rest]] * (len(states) - start.size))
    sensors = tuple(branches.with_states(sensor, states, sources) for sensor in start.sensors)
    chains = [_chain(c, ratio, is_member, rest, learned, shares) for c in start.hidden_chains]
    rules = tuple(
        replace(rule, chain=chain, overrides=Overrides(is_old, is_old))
        for rule, chain in zip(start.context.rules, chains[1:], strict=True)
    )
    model = Hmm(states, chains[0], sensors, start.step, replace(start.context, rules=rules))
    values = np.vstack([aftermath, *(branch.values for branch in learned)])
    weights = [np.zeros((0, start.size)), np.ones((len(aftermath), 1))]
    weights += [_shared(branch.weights) for branch in learned]
    sensors = reestimate_sensors(model, values, branches.side_by_side(weights))
    return replace(model, sensors=_hedged(sensors, np.where(is_old, 0.0, 1.0)))


def _states(start: Hmm, state: int, rest: int, learned: list[Branch]) -> States:
    published = start.published.names
    added = [f"after {published[state]}", *branches.stage_names(published[state], learned)]
    if any(name in start.states for name in added):
        raise UserError("START has such stages already; start from the model that it came from")
    group_of = [*start.group_of, start.group_of[rest], *[state] * (len(added) - 1)]
    groups: dict[str, list[str]] = {name: [] for name in published}
    for name, group in zip(start.hidden_names + added, group_of, strict=True):
        is_shared = name == published[group] and group_of.count(group) > 1
        groups[published[group]].append(f"{name} #1" if is_shared else name)
    members = {name: iter(names) for name, names in groups.items()}
    return States(
        [next(members[published[group]]) for group in group_of],
        {name: names for name, names in groups.items() if names != [name]},
    )


def _chain(
    chain: Chain, ratio: int, is_member: Flags, rest: int, learned: list[Branch], shares: Floats
) -> Chain:
    old, (inner, endings, firsts) = chain.after(ratio), branches.joined(learned)
    after, stages = len(old), slice(len(old) + 1, None)
    moves = branches.side_by_side([old, np.zeros((1, 1)), inner])
    entering = old[:, is_member].sum(axis=1) * ~is_member * (1 - UNKNOWN_KIND)
    moves[np.ix_(np.flatnonzero(~is_member), np.flatnonzero(is_member))] *= UNKNOWN_KIND
    moves[:after, after + 1 + firsts] = np.outer(entering, shares)
    moves[after] = moves[rest]
    moves[after, [after, rest]] = moves[rest, rest] * np.array([1 - 1 / AFTERMATH, 1 / AFTERMATH])
    moves[rest, after] = STRAYING
    moves[stages, after] = endings
    moves[stages, (chain.stationary() * is_member + is_member).argmax()] = STRAYING
    within = np.full(len(inner), chain.initial[is_member].sum() / (2 * len(inner)))
    return Chain(np.hstack([chain.initial / (1 + is_member), 0, within]), normalised(moves))
