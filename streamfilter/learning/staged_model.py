"""One model from START, the branches of stages in one of its states, and their surroundings.

START's own states remain, for whatever is like nothing in the data. The first stages have twins
outside the stay, the false starts. A faint beginning is thus likely at once, which gives the time
left, but is not certain while it could still be something else.
"""

from dataclasses import replace

import numpy as np

from streamfilter.errors import UserError
from streamfilter.hmm.baum_welch import reestimate_sensors
from streamfilter.hmm.chain import Chain, normalised
from streamfilter.hmm.jit import Floats
from streamfilter.hmm.model import Hmm
from streamfilter.hmm.moves import Overrides
from streamfilter.hmm.sensors.base import Sensor
from streamfilter.hmm.states import States
from streamfilter.learning import branches
from streamfilter.learning.branches import Branch
from streamfilter.learning.stage_sensors import (
    TRUST,
    shared,
    still_ruled_out,
    with_faint_false_starts,
    with_patient_aftermath,
    with_soft_edges,
    with_states,
)
from streamfilter.learning.surroundings import NEAR, Surroundings, resting_state

STRAYING = 1e-5  # a stage's chance, in each step, that the stay is of no known kind
UNKNOWN_KIND = 0.01  # the same, as a stay begins
FALSE_STARTS = 0.1  # for each true one
NOTHING_YET = 0.15  # how much an early stage learns from the calm, beside its own steps
FIRST_TRUST = 4  # for each stay, in place of TRUST
UNSEEN = 0.1  # how often something that never broke the calm is taken to have done so
UNSEEN_VALUE = 0.01  # the same of each value, which is small as other states can explain it too


class StagedModel:
    """Its states are START's, `before`, `after`, the false starts, and then the stages."""

    def __init__(
        self,
        start: Hmm,
        ratio: int,
        state: int,
        learned: list[Branch],
        around: Surroundings,
        doubts: list[int],
    ) -> None:
        """In a step, the chain of `start` moves `ratio` times. `doubts` are in steps, by branch."""
        self._start, self._ratio, self._state = start, ratio, state
        self._learned, self._around = learned, around
        self._inner, self._endings, self._firsts = branches.joined(learned)
        lengths = [len(branch.moves) for branch in learned]
        are_twinned = [np.arange(n) < min(d, n // 2) for n, d in zip(lengths, doubts, strict=True)]
        self._twinned = np.flatnonzero(np.hstack(are_twinned))
        self._members = np.flatnonzero(start.group_of == state)
        self._outside = np.flatnonzero(start.group_of != state)
        self._rest = resting_state(start, state)
        self._before, self._after = start.size, start.size + 1
        self._false = start.size + 2 + np.arange(len(self._twinned))
        self._stages = start.size + 2 + len(self._twinned) + np.arange(sum(lengths))

    def assembled(self, shares: list[float]) -> Hmm:
        """`shares` are of a report's weight that each step has, by sensor."""
        start, states = self._start, self._states()
        usual, *ruled = map(self._chain, start.hidden_chains, self._around.calm)
        is_ruled = np.arange(len(states)) <= self._after
        rules = tuple(
            replace(rule, chain=chain, overrides=Overrides(is_ruled, is_ruled))
            for rule, chain in zip(start.context.rules, ruled, strict=True)
        )
        sources = start.state_of[[*range(start.size), *[self._rest] * (len(states) - start.size)]]
        sensors = tuple(with_states(sensor, states, sources) for sensor in start.sensors)
        context = replace(start.context, rules=rules)
        model = Hmm(states, usual, sensors, start.step, context)
        return replace(model, sensors=self._sensors(model, shares))

    def _states(self) -> States:
        start, published = self._start, self._start.published.names
        stay = published[self._state]
        stages = branches.stage_names(stay, self._learned)
        false = [f"false {stages[stage]}" for stage in self._twinned]
        outer = [f"before {stay}", f"after {stay}", *false]
        if any(name in start.states for name in outer + stages):
            raise UserError("START has such stages already; start from the model that it came from")
        group_of = [*start.group_of, *[start.group_of[self._rest]] * len(outer)]
        group_of += [self._state] * len(stages)
        groups: dict[str, list[str]] = {name: [] for name in published}
        for name, group in zip(start.hidden_names + outer + stages, group_of, strict=True):
            is_shared = name == published[group] and group_of.count(group) > 1
            groups[published[group]].append(f"{name} #1" if is_shared else name)
        members = {name: iter(names) for name, names in groups.items()}
        return States(
            [next(members[published[group]]) for group in group_of],
            {name: names for name, names in groups.items() if names != [name]},
        )

    def _sensors(self, model: Hmm, shares: list[float]) -> tuple[Sensor, ...]:
        before, after, *_ = self._around
        values = np.vstack([before, after, *(branch.values for branch in self._learned)])
        weights = [np.zeros((0, self._before)), np.ones((len(before), 1)), np.ones((len(after), 1))]
        weights += [np.zeros((0, len(self._false)))]
        weights += [shared(branch.weights) for branch in self._learned]
        table = branches.side_by_side(weights)
        # A step that has only just begun may show nothing yet, which is no sign of a false start.
        early = self._stages[(self._inner[self._twinned] > 0.01).any(axis=0)]
        table[: len(before), early] = NOTHING_YET * table[:, early].sum(axis=0) / len(before)
        trust = np.where(np.arange(model.size) < self._before, 0.0, TRUST)
        trust[self._before] = len(before) / UNSEEN_VALUE
        # A stay begins at any moment of a step, so a few cannot show all that the first may hold.
        trust[self._stages[self._firsts]] = FIRST_TRUST * sum(b.episodes for b in self._learned)
        sources = np.arange(model.size)
        sources[self._false] = self._stages[self._twinned]
        inside = np.append(self._members, self._stages)
        is_stage, sensors = np.arange(model.size) > self._after, []
        for learned, share in zip(reestimate_sensors(model, values, table), shares, strict=True):
            sensor = with_soft_edges(learned, is_stage).hedged(trust)
            sensor = with_patient_aftermath(sensor, self._after, self._rest, inside)
            sensor = still_ruled_out(sensor, is_stage, share)
            sensor = with_states(sensor, model.states, sources)
            sensors.append(with_faint_false_starts(sensor, self._false, self._outside))
        return tuple(sensors)

    def _chain(self, chain: Chain, calm: int) -> Chain:
        false = self._inner[np.ix_(self._twinned, self._twinned)]
        moves = branches.side_by_side([self._old_moves(chain, calm), false, self._inner])
        ending = (1 - false.sum(axis=1, keepdims=True)).clip(0)
        fallbacks = np.append(self._outside, self._before)
        moves[np.ix_(self._false, fallbacks)] = ending / len(fallbacks)
        moves[self._stages, : self._after + 1] += np.outer(self._endings, self._exits(chain))
        moves[self._stages, self._members[chain.stationary()[self._members].argmax()]] = STRAYING

        outside = np.append(self._outside, [self._before, self._after])
        entering = moves[np.ix_(outside, self._members)].sum(axis=1)
        moves[np.ix_(outside, self._members)] *= UNKNOWN_KIND
        moves[outside] += np.outer(entering * (1 - UNKNOWN_KIND), self._beginnings())

        initial = np.append(chain.initial, np.zeros(len(moves) - len(chain.initial)))
        initial[[self._rest, self._before]] = initial[self._rest] / 2
        initial[self._members] /= 2
        initial[self._stages] = initial[self._members].sum() / len(self._stages)
        return Chain(initial, normalised(moves))

    def _exits(self, chain: Chain) -> Floats:
        """Where a stay leads, among START's states and `after`. START counts as one stay."""
        group_of, time = self._start.group_of, chain.stationary() + 1e-12
        flow = (time[self._members] @ chain.transitions[self._members] + 1e-12) * (
            group_of != self._state
        )
        within = flow / np.bincount(group_of, flow + 1e-300)[group_of]
        shares = normalised(normalised(flow) + within * self._around.followers[group_of])
        is_resting = group_of == group_of[self._rest]
        return np.append(shares * ~is_resting, [0, shares[is_resting].sum()])

    def _beginnings(self) -> Floats:
        """Each state's share of the stays of known kinds that seem to begin."""
        shares = np.zeros(self._stages[-1] + 1)
        shares[self._stages[self._firsts]] = [branch.episodes + 0.5 for branch in self._learned]
        shares[self._false] = shares[self._stages[self._twinned]] * FALSE_STARTS
        return normalised(shares)

    def _old_moves(self, chain: Chain, calm: int) -> Floats:
        """Of START's states, `before` and `after`. Stays begin no more often than in the data."""
        rest, before, after = self._rest, self._before, self._after
        moves = np.pad(chain.after(self._ratio), (0, 2))
        entering = np.ix_(self._outside, self._members)
        usual = self._start.hidden.after(self._ratio)[rest, self._members].sum()
        slowed = moves[entering] * self._around.entering / max(usual, self._around.entering)
        moves[self._outside, self._outside] += (moves[entering] - slowed).sum(axis=1)
        moves[entering] = slowed

        moves[[before, after]] = moves[rest]
        leaving = np.array([NEAR - 1, 0.9, 0.1]) / NEAR
        moves[after, [after, before, rest]] = moves[rest, rest] * leaving
        moves[before, rest] = unseen = UNSEEN / len(self._around.before)
        # Under a rule that the data never had, START knows best what else may happen.
        most = UNSEEN / len(self._outside) / calm if calm else np.inf
        moves[before, self._outside] = moves[before, self._outside].clip(max=most)
        moves[before, before] = max(1 - moves[before].sum(), unseen)
        moves[rest, [before, after]] = STRAYING  # with more, a long pause would soon lead there
        return moves
