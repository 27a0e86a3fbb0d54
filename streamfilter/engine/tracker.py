"""Each step's evidence to beliefs and reports."""

import math
from typing import NamedTuple

import numpy as np

from streamfilter.engine import events, recall, runs
from streamfilter.engine.leap import Ladder, empty_ladder, leap, pace
from streamfilter.engine.recall import Recall, recall_of
from streamfilter.engine.settings import Settings
from streamfilter.engine.switching import (
    CURRENT,
    NONE,
    RIVAL,
    SWITCH_FIELDS,
    Switching,
    decide,
    margin,
)
from streamfilter.hmm.forward import copy, predict, update
from streamfilter.hmm.jit import Floats, kernel
from streamfilter.hmm.model import Hmm

# A track's fields after the switching ones. The packed belief as of the last closed step follows,
# then the ring of `recall`, which knows nothing before FIRST_RECALLED.
CLOSED_STEPS, LAST_SURPRISE, FIRST_RECALLED, PACKED = range(SWITCH_FIELDS, SWITCH_FIELDS + 4)

AT_REST = 4e-15  # a pace that is only rounding
VISIBLE = 5e-7  # a smaller move does not show in six decimals
# A belief that cycles, or hugs a tie, allows no safe leap. After this many tries in one run,
# leaps grow regardless: the belief stays exact, but a brief change of state may be missed.
PATIENCE = 4000


class Tracker(NamedTuple):
    step: float
    initial: Floats
    transitions: Floats
    forecasts: Floats  # from each state: every horizon's prediction, then every horizon's reach
    switching: Switching
    ladder: Ladder
    recall: Recall
    spare: Floats
    projection: Floats


def tracker_of(model: Hmm, settings: Settings) -> Tracker:
    chain, states = model.chain, len(model.states)
    horizons = settings.horizons.values()
    predictions = [chain.after(steps) for steps in horizons]
    reach = [chain.reach(state, steps)[:, None] for steps in horizons for state in settings.reach]
    after = np.array(settings.switch_after or [0.0] * states, dtype=np.float64)
    ring = 2 * states * (settings.lag + 1) if settings.lag else 0
    return Tracker(
        float(model.step),
        chain.initial,
        chain.transitions,
        np.hstack([np.empty((states, 0)), *predictions, *reach]),
        Switching(float(settings.switch_at), after, bool(model.step)),
        empty_ladder(states),
        recall_of(chain, settings.lag),
        np.zeros((4, states)),
        np.zeros(PACKED + states + ring),
    )


@kernel
def follow(
    tracker: Tracker, tracks: Floats, table: Floats, scores: Floats, reports: Floats
) -> None:
    """Carry out a table of runs, given each one's log-likelihoods."""
    states = len(tracker.initial)
    prior, provisional, before = tracker.spare[0], tracker.spare[1], tracker.spare[2]
    calm = 0.0
    for i in range(len(table)):
        run, evidence = table[i], scores[i]
        operation, row, which = int(run[runs.OPERATION]), int(run[runs.ROW]), int(run[runs.RECORD])
        track = tracker.projection if which == runs.PROJECTION else tracks[row, which]
        belief, ring = track[PACKED : PACKED + states], track[PACKED + states :]
        if operation == runs.BEGIN:
            track[CURRENT] = track[RIVAL] = NONE
            track[CLOSED_STEPS], track[FIRST_RECALLED] = 0, 1
        elif operation == runs.REWIND or operation == runs.FORK:
            copy(tracks[row, runs.SETTLED if operation == runs.REWIND else runs.HEAD], track)
        step, surprise = int(track[CLOSED_STEPS]), track[LAST_SURPRISE]
        is_open = operation == runs.OPEN or operation == runs.URGENT
        left = int(run[runs.COUNT]) + is_open
        time, tries = run[runs.WHEN], 0
        if not is_open:
            calm = 0.0
        while left:
            if step:
                predict(belief, tracker.transitions, prior)
            else:
                copy(tracker.initial, prior)
            if is_open:
                belief = provisional
            elif run[runs.COUNT] > 1:
                copy(belief, before)
            surprise = -update(prior, evidence, belief)
            step, left = step + 1, left - 1
            if tracker.recall.lag:
                recall.remember(tracker.recall, ring, step, belief, evidence)
            if operation != runs.OPEN or track[CURRENT] == NONE:
                decide(tracker.switching, track, belief, time, not is_open)
            if not is_open:
                track[CLOSED_STEPS], track[LAST_SURPRISE] = step, surprise
            if left > 8 + tracker.recall.lag:
                tries += 1
                possible = evidence if surprise < math.inf else tracker.spare[3]
                skipped = _skip(tracker, track, before, possible, left, tries)
                step, left, time = step + skipped, left - skipped, time + skipped * tracker.step
            elif not left and run[runs.COUNT] > 1 and which == runs.PROJECTION:
                calm = _calm_steps(tracker.switching, track, before, belief)
            time += tracker.step
        if run[runs.REPORT] >= 0:
            report = reports[int(run[runs.REPORT])]
            report[events.TIME], report[events.STEP] = run[runs.WHEN], step
            report[events.STATE] = events.UNKNOWN if run[runs.STALE] else track[CURRENT]
            report[events.SURPRISE] = surprise
            calm_until = run[runs.NEXT_STEP] + calm * tracker.step
            report[events.DUE] = max(run[runs.NEXT_STEP], min(calm_until, run[runs.NEXT_CHANGE]))
            _forecast(belief, tracker.forecasts, report[events.BELIEF :])
            if tracker.recall.lag:
                first = max(step - tracker.recall.lag, int(track[FIRST_RECALLED]))
                report[events.SMOOTHED_STEP] = first
                out = report[events.BELIEF + states + tracker.forecasts.shape[1] :]
                recall.look_back(tracker.recall, tracker.transitions, ring, first, step, out)
            calm = 0.0


@kernel
def _skip(
    tracker: Tracker, track: Floats, before: Floats, evidence: Floats, left: int, tries: int
) -> int:
    """Pass over as many steps as cannot change which state qualifies. Returns how many."""
    states = len(before)
    belief, ring = track[PACKED : PACKED + states], track[PACKED + states :]
    likely_pace, any_pace = pace(before, belief)
    steps = left - tracker.recall.lag - 1  # the last ones are taken singly, to fill the ring
    if any_pace > AT_REST:
        safe = steps + 0.0
        if likely_pace > AT_REST:
            safe = margin(tracker.switching, track, belief) / likely_pace
        steps = int(min(steps, max(safe, 2 ** ((tries - PATIENCE) / 50))))
        if steps < 4 or left < 8 * states:  # not worth a ladder
            return 0
        leap(tracker.ladder, tracker.transitions, evidence, belief, steps)
    if tracker.recall.lag:
        recall.skip(tracker.recall, ring, int(track[CLOSED_STEPS]), evidence, steps)
    return steps


@kernel
def _calm_steps(rule: Switching, track: Floats, before: Floats, belief: Floats) -> float:
    """For how many more steps like the last one nothing that is published can change."""
    likely_pace, _ = pace(before, belief)
    if track[RIVAL] != NONE:
        return 0.0
    if likely_pace <= AT_REST:
        return 2.0**53
    return min(margin(rule, track, belief), VISIBLE) // likely_pace


@kernel
def _forecast(belief: Floats, forecasts: Floats, out: Floats) -> None:
    states, count = forecasts.shape
    ahead = out[states : states + count]
    for j in range(count):
        ahead[j] = 0.0
    for i in range(states):
        share = out[i] = max(belief[i], 0.0)
        for j in range(count):
            ahead[j] += share * forecasts[i, j]
