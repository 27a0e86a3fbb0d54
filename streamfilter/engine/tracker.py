"""Each step's evidence to beliefs, states and changes of state."""

import math
from typing import NamedTuple

from streamfilter.engine import lookback
from streamfilter.engine.leap import leap, pace
from streamfilter.engine.records import Table
from streamfilter.engine.reporting import AT_REST, write_report
from streamfilter.engine.reports import UNKNOWN, Change, Reports
from streamfilter.engine.runs import Operation, Run
from streamfilter.engine.switching import NONE, Track, can_wait, decide, margin, reconsider
from streamfilter.engine.tracks import Tracker, Tracks, copy_track, ring_of, sum_groups
from streamfilter.hmm.forward import copy, predict, update
from streamfilter.hmm.jit import Floats, Ints, fused_kernel, kernel

# A belief that cycles, or stays next to a tie, allows no safe leap. After this many tries in one
# run, leaps grow regardless: the belief stays exact, but a brief change of state may be missed.
PATIENCE = 4000
_NOTHING_SHOWN = UNKNOWN - 1
_SLACK = 4  # the most changes that are added between two looks at the room for them


class Changes(NamedTuple):
    table: Table[Change]  # empty where nobody wants them
    used: Ints  # one number


@kernel
def track_runs(
    tracker: Tracker,
    tracks: Tracks,
    runs: Table[Run],
    scores: Floats,
    reports: Reports,
    beliefs: Floats,
    changes: Changes,
) -> int:
    """Carry out runs, given each one's log-likelihoods.

    Unless `beliefs` is empty, it receives each report's belief in the hidden states.
    Returns how many are done, which is fewer than all if there is no more room for changes.
    """
    for i in range(len(runs)):
        run = runs[i]
        track = tracks.tracks[run.place]
        if run.operation == Operation.BEGIN:
            track.current, track.rival, track.shown = NONE, NONE, _NOTHING_SHOWN
            track.steps, track.first_remembered, track.was_set = 0, 1, False
        elif run.operation == Operation.COPY:
            copy_track(tracks, run.source, run.place)
        elif run.operation == Operation.UNDECIDE:
            track.current = NONE
        elif run.operation == Operation.RECONSIDER:
            sum_groups(tracker.group_of, tracks.beliefs[run.place], tracker.scratch.shares)
            reconsider(tracker.switching, track, tracker.scratch.shares)
        elif run.operation == Operation.SET:
            _set(tracker, tracks, run.place, run.source)
        elif run.operation == Operation.FORECAST:
            continue
        elif not _take_steps(tracker, tracks, runs, i, scores[i], reports, beliefs, changes):
            return i
    return len(runs)


@kernel
def _set(tracker: Tracker, tracks: Tracks, place: int, state: int) -> None:
    """Within a group, its members keep their proportions. Hindsight reaches no further back."""
    track, belief, prior = tracks.tracks[place], tracks.beliefs[place], tracker.scratch.prior
    fits = tracker.scratch.before
    for i in range(len(belief)):
        prior[i] = max(belief[i] if track.steps else tracker.initial[i], 1e-100)
        fits[i] = 0.0 if tracker.group_of[i] == state else -math.inf
    update(prior, fits, belief)
    track.current, track.rival, track.was_set = state, NONE, True
    if tracker.lookback.lag and track.steps:
        track.first_remembered, slot = track.steps, track.steps % (tracker.lookback.lag + 1)
        copy(belief, tracks.filtered[place, slot])
        copy(fits, tracks.scores[place, slot])
        tracks.slots[place][slot].unsaved = True


@fused_kernel
def _take_steps(
    tracker: Tracker,
    tracks: Tracks,
    runs: Table[Run],
    i: int,
    evidence: Floats,
    reports: Reports,
    beliefs: Floats,
    changes: Changes,
) -> bool:
    """A run that stops half-way is left as what remains of it."""
    run, scratch = runs[i], tracker.scratch
    track, belief = tracks.tracks[run.place], tracks.beliefs[run.place]
    closes = run.operation == Operation.CLOSE
    is_open = not closes and run.operation != Operation.LOOK
    left, step, surprise, tries = run.count + is_open, track.steps, track.surprise, 0
    while True:
        if len(changes.table) and changes.used[0] + _SLACK > len(changes.table):
            return False
        if not left:
            break
        if step or track.was_set:
            predict(belief, tracker.transitions[run.rule], tracker.links, scratch.prior)
        else:
            copy(tracker.initial, scratch.prior)
        if is_open:
            belief = scratch.open_belief
        elif run.same_until > -math.inf:
            copy(belief, scratch.before)
        surprise, step, left = -update(scratch.prior, evidence, belief), step + 1, left - 1
        if tracker.lookback.lag:
            ring = ring_of(tracks, run.place)
            lookback.remember(tracker.lookback, ring, step, run.rule, belief, evidence)
        _switch(tracker, track, run, belief, changes)
        if not closes:
            break
        track.steps, track.surprise, run.count = step, surprise, left
        if not left:
            break
        if left > 8 + tracker.lookback.lag:
            tries += 1
            possible = evidence if surprise < math.inf else scratch.no_evidence
            skipped = _skip(tracker, tracks, run, possible, tries)
            step, left, run.time = step + skipped, left - skipped, run.time + skipped * tracker.step
        track.steps, run.count, run.time = step, left, run.time + tracker.step
    if run.operation == Operation.LOOK:
        _show(track, run, changes)
    if run.reports:
        before = runs[max(i - 1, 0)]
        is_steady = i > 0 and before.operation == Operation.CLOSE and before.place == run.place
        same_until = before.same_until if is_steady and run.is_projection else -math.inf
        write_report(tracker, tracks, run, belief, step, surprise, same_until, reports)
        if len(beliefs):
            copy(belief, beliefs[run.event])
    return True


@fused_kernel
def _switch(tracker: Tracker, track: Track, run: Run, belief: Floats, changes: Changes) -> None:
    closed = run.operation == Operation.CLOSE
    if run.operation == Operation.UNDATED and not track.steps:
        track.current = NONE
    if closed or run.operation == Operation.URGENT or track.current == NONE:
        sum_groups(tracker.group_of, belief, tracker.scratch.shares)
        decide(tracker.switching, track, tracker.scratch.shares, run.time, closed, run.blind)
    _show(track, run, changes)


@fused_kernel
def _show(track: Track, run: Run, changes: Changes) -> None:
    """Note any change of the state that others see, which is unknown while the entity is stale."""
    # A reading that comes at the very end of `stale_after` follows a closing, and is in time.
    is_stale = run.time > run.stale_at or (run.time == run.stale_at and run.reports)
    state = UNKNOWN if is_stale else track.current
    if state == track.shown:
        return
    before, track.shown = track.shown, state
    track.since = run.stale_at if is_stale and run.stale_at > -math.inf else run.time
    if len(changes.table) and run.event >= 0:
        change = changes.table[changes.used[0]]
        change.event, change.before, change.state = run.event, before, state
        change.time = track.since
        changes.used[0] += 1


@kernel
def _skip(tracker: Tracker, tracks: Tracks, run: Run, evidence: Floats, tries: int) -> int:
    """Pass over as many of a run's steps as cannot change the state. Returns how many."""
    track, belief, switching = (
        tracks.tracks[run.place],
        tracks.beliefs[run.place],
        tracker.switching,
    )
    likely_pace, any_pace = pace(tracker.scratch.before, belief)
    steps = run.count - tracker.lookback.lag - 1  # the last ones are taken singly, to fill the ring
    if track.rival != NONE and can_wait(switching, track.rival, run.blind):
        wait = track.rival_since + switching.after[track.rival] - run.time
        steps = int(min(steps, max(wait // tracker.step - 1, 0)))
    if any_pace > AT_REST:
        safe = steps + 0.0
        if likely_pace > AT_REST:
            safe = margin(switching, track, tracker.scratch.shares) / likely_pace
        steps = int(min(steps, max(safe, 2 ** ((tries - PATIENCE) / 50))))
        worthwhile = len(belief) * (len(belief) if len(tracker.links) else 8)
        if steps < 4 or run.count < worthwhile:  # for the cost of the powers
            return 0
        leap(tracker.powers, tracker.transitions, run.rule, evidence, belief, steps)
    if tracker.lookback.lag:
        ring = ring_of(tracks, run.place)
        lookback.skip(tracker.lookback, ring, track.steps, run.rule, evidence, steps)
    return steps
