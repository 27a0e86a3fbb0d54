"""A filter at work: readings in, messages out, and a count of what happened."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from streamfilter.engine import events, watch
from streamfilter.engine.engine import Engine
from streamfilter.engine.events import Readings, Updates
from streamfilter.engine.snapshot import restore, take_snapshot
from streamfilter.engine.watch import Watch
from streamfilter.hmm.jit import Ints
from streamfilter.messages.decoding.reader import Inbox
from streamfilter.messages.plan import Plan
from streamfilter.messages.publishing.encode import UNKNOWN_STATE, Encoder
from streamfilter.messages.publishing.homeassistant import announcement
from streamfilter.messages.router import Command

EXPLANATIONS = {
    "late": "its stamp is further behind the entity's newest than `late` allows",
    "future": "its stamp is more than 5 minutes ahead; check the device's clock and `timezone`",
    "max_entities": "the filter already has `max_entities` entities",
    "impossible": "the model gives this evidence probability zero, so the prediction stands",
}
REASONS = ("json", "value", "time", "entity", "too_large", "too_deep", *EXPLANATIONS)


class Outputs(NamedTuple):
    belief_topics: list[str]
    beliefs: list[bytes]
    retained: list[tuple[str, bytes]]  # states and announcements; an empty payload clears


@dataclass
class Tally:
    applied: int = 0
    ignored: int = 0
    rejected: Counter[str] = field(default_factory=Counter)
    last_arrival: float = 0.0
    last_stamp: float = 0.0


class Filter:
    def __init__(self, plan: Plan, engine: Engine) -> None:
        self.plan, self.engine, self.destination = plan, engine, plan.destination
        self.inbox = Inbox(plan.model.width)
        self.watch = Watch(engine)
        self.encoder = Encoder(plan.model, plan.settings)
        self.tally = Tally()
        self.states = [*plan.model.states.names, UNKNOWN_STATE]  # by a report's STATE

    def update(self, readings: Readings, topics: list[str], arrival: float) -> Outputs:
        updates = self.engine.apply(readings, arrival)
        news = self.watch.news(updates, watch.MESSAGE)
        outcomes = updates.outcomes.tobytes()
        if applied := outcomes.count(events.APPLIED):
            self.tally.applied += applied
            self.tally.last_arrival = arrival
            self.tally.last_stamp = updates.reports[-1, events.TIME] or self.tally.last_stamp
        if applied < len(topics) or max(news, default=0) >= watch.IMPOSSIBLE:
            self._note_problems(outcomes, news, topics)
        return self._outputs(updates, news)

    def tick(self, rows: Ints, now: float) -> Outputs:
        """Whatever has become news about these rows in the quiet."""
        updates = self.engine.project(self.watch.living(rows), now)
        return self._outputs(updates, self.watch.news(updates, watch.TIMER))

    def obey(self, command: Command, now: float) -> Outputs:
        row = self.engine.entities.rows.get(command.entity)
        if command.verb == "birth":
            self.watch.tell_again()
        elif row is not None and command.verb == "reset":
            return self.forget(np.array([row]))
        elif row is not None:
            updates = self.engine.project(np.array([row]), now)
            return self._outputs(updates, self.watch.news(updates, watch.REQUEST))
        return Outputs([], [], [])

    def forget(self, rows: Ints) -> Outputs:
        names = [self.engine.entities.names[row] for row in rows.tolist()]
        self.engine.forget(rows)
        self.watch.forget(rows)
        return Outputs([], [], [(topic, b"") for topic in self.destination.retained_topics(names)])

    def census(self) -> Counter[str]:
        """How many entities are in each state."""
        census: Counter[str] = Counter()
        for state, count in zip(self.states, self.watch.census(), strict=True):
            census[state] += count
        return census

    def take_problems(self) -> list[tuple[str, str, str]]:
        """Count and return the rejections since the last call: reason, topic and detail."""
        inbox = self.inbox
        problems, inbox.problems = inbox.problems, []
        self.tally.ignored, inbox.ignored = self.tally.ignored + inbox.ignored, 0
        if problems:
            self.tally.rejected.update(reason for reason, _, _ in problems)
        return problems

    def _note_problems(self, outcomes: bytes, news: bytes, topics: list[str]) -> None:
        for i, outcome in enumerate(outcomes):
            if not outcome and not news[i] & watch.IMPOSSIBLE:
                continue
            reason = events.OUTCOMES[outcome] if outcome else "impossible"
            if reason in EXPLANATIONS:
                self.inbox.problems.append((reason, topics[i], EXPLANATIONS[reason]))
            else:
                self.inbox.ignored += 1

    def _outputs(self, updates: Updates, news: bytes) -> Outputs:
        # Plain Python: for the few reports that are more than a belief, numpy's calls cost more.
        names, reports, destination = updates.entities, updates.reports, self.destination
        retained, quiet = [], []
        for i in [i for i, flags in enumerate(news) if flags != watch.NEW_BELIEF]:
            name, is_first = names[i], news[i] & watch.FIRST_TOLD
            if is_first and destination.homeassistant:
                config = announcement(destination, name, self.encoder.states)
                retained.append((destination.discovery_topic(name), config))
            if news[i] & watch.NEW_STATE:
                state = self.states[int(reports[i, events.STATE])]
                retained.append((destination.topic(name, "state"), state.encode()))
            # A belief that the broker or Home Assistant holds may be from before an outage.
            is_held = destination.retain or destination.homeassistant
            if not (news[i] & watch.NEW_BELIEF or (is_first and is_held)):
                quiet.append(i)
        if quiet:
            told = np.delete(np.arange(len(names)), quiet)
            names, reports = [names[i] for i in told.tolist()], reports[told]
        return Outputs(
            destination.topics(names, "belief"), self.encoder.payloads(names, reports), retained
        )


def warm_up(plan: Plan) -> None:
    """Compile or load the kernels that a filter needs, so that no message waits for that."""
    rehearsal = Filter(plan, Engine(plan.model, plan.settings))
    event = [events.UNSTAMPED, events.LIVE, *[np.nan] * plan.model.width]
    rehearsal.update(Readings(["entity"], np.array([event])), [""], 0.0)
    restore(Engine(plan.model, plan.settings), 0, take_snapshot(rehearsal.engine, 0, 1))
    rehearsal.engine.forget(np.array([0]))
