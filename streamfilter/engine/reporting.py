"""An entity's belief to a report: its forecasts, its hindsight, and when to look again."""

import math

from streamfilter.engine.leap import pace
from streamfilter.engine.lookback import look_back
from streamfilter.engine.reports import Reports
from streamfilter.engine.runs import Run
from streamfilter.engine.switching import NONE, margin
from streamfilter.engine.tracks import Tracker, Tracks, ring_of, sum_groups
from streamfilter.hmm.jit import Floats, fused_kernel, kernel

AT_REST = 4e-15  # a pace that is only rounding
VISIBLE = 5e-7  # a smaller move does not show in six decimals


@fused_kernel
def write_report(
    tracker: Tracker,
    tracks: Tracks,
    run: Run,
    belief: Floats,
    step: int,
    surprise: float,
    same_until: float,
    reports: Reports,
) -> None:
    """If the last closed step was silent, `same_until` is how long its evidence will stay."""
    summary, numbers, at = (
        reports.summaries[run.event],
        reports.numbers[run.event],
        tracker.sections,
    )
    track = tracks.tracks[run.place]
    summary.time, summary.step, summary.surprise = run.time, step, surprise
    summary.state, summary.since = track.shown, track.since

    due = (run.time // tracker.step + 1) * tracker.step if tracker.step else math.inf
    if same_until > due:
        due = min(same_until, due + _unchanging_steps(tracker, tracks, run.place) * tracker.step)
    due = min(due, run.stale_at) if run.time < run.stale_at else due
    summary.due = -math.inf if run.overdue else due + run.to_clock

    sum_groups(tracker.group_of, belief, numbers[at.belief : at.predictions])
    ahead = numbers[at.predictions : at.until]
    for i in range(len(belief)):
        share = max(belief[i], 0.0)
        for j in range(tracker.forecasts.shape[1]):
            ahead[j] += share * tracker.forecasts[i, j]
    if tracker.lookback.lag:
        first = summary.smoothed_step = max(step - tracker.lookback.lag, track.first_remembered)
        ring, path = ring_of(tracks, run.place), numbers[at.path : at.end]
        look_back(tracker.lookback, tracker.transitions, tracker.group_of, ring, first, step, path)
        sum_groups(tracker.group_of, tracker.lookback.spare[-1], numbers[at.smoothed : at.path])


@kernel
def _unchanging_steps(tracker: Tracker, tracks: Tracks, place: int) -> float:
    """For how many more steps like the last one nothing that is published can change."""
    track, belief, shares = tracks.tracks[place], tracks.beliefs[place], tracker.scratch.shares
    likely_pace, _ = pace(tracker.scratch.before, belief)
    if track.rival != NONE or track.steps < 2:
        return 0.0
    if likely_pace <= AT_REST:
        return 2.0**53
    sum_groups(tracker.group_of, belief, shares)
    return min(margin(tracker.switching, track, shares), VISIBLE) // likely_pace
