"""A filter at work: readings in, messages out, and a count of what happened."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

import msgspec
import numpy as np

from streamfilter.engine.clock_steps import EntitiesAhead
from streamfilter.engine.engine import Engine
from streamfilter.engine.events import ABSENT, Event, Kind, Outcome, Readings
from streamfilter.engine.gaps import Backlog, Trust, cut_holds
from streamfilter.engine.overview import Overview
from streamfilter.engine.publications import (
    FIRST_STATE,
    IMPOSSIBLE,
    NEW_BELIEF,
    NEW_STATE,
    Cause,
    Publications,
)
from streamfilter.engine.reports import Reports, Updates
from streamfilter.hmm.jit import Ints
from streamfilter.messages.corrections import read_correction
from streamfilter.messages.decoding.inbox import Inbox, Problem
from streamfilter.messages.decoding.inputs import EVERY_ENTITY
from streamfilter.messages.decoding.payloads import Rejected
from streamfilter.messages.decoding.reader import MAX_NAME
from streamfilter.messages.early import EarlyReadings
from streamfilter.messages.plan import Plan
from streamfilter.messages.publishing.changes import ChangeLog, ChangeMessage
from streamfilter.messages.publishing.destination import Destination
from streamfilter.messages.publishing.encode import UNKNOWN_STATE, Encoder
from streamfilter.messages.publishing.homeassistant import announcement
from streamfilter.messages.router import Command

EXPLANATIONS = {
    "late": "its stamp is further behind the entity's newest than `late` allows",
    "future": "its stamp is more than 5 minutes ahead; check both clocks, and `timezone`",
    "max_entities": "the filter already has `max_entities` entities",
    "impossible": "the model gives this evidence probability zero, so the prediction stands",
}
REASONS = ("json", "value", "time", "entity", "alias", "too_large", "too_deep", *EXPLANATIONS)
_MORE_THAN_A_BELIEF = re.compile(b"[^%c]" % NEW_BELIEF)
BYTES_AT_ONCE = 32 * 2**20  # of beliefs


class Label(NamedTuple):
    entity: str
    state: int
    start: float
    end: float


class Outputs(NamedTuple):
    destination: Destination
    believers: list[str] = []  # the entity of each belief
    beliefs: list[bytes] = []
    retained: list[tuple[str, bytes]] = []  # states and announcements; an empty payload clears
    updates: Updates | None = None  # all that the engine said
    is_applied: bool = False  # those were of events, not of projections
    forgotten: list[str] = []
    changes: list[ChangeMessage] = []
    labels: list[Label] = []

    @property
    def belief_topics(self) -> list[str]:
        return self.destination.topics(self.believers, "belief")

    @property
    def change_messages(self) -> list[tuple[str, bytes]]:
        topics = self.destination.topics([change.entity for change in self.changes], "change")
        return list(zip(topics, map(msgspec.json.encode, self.changes), strict=True))


Sink = Callable[[Outputs], object]


@dataclass
class Tally:
    applied: int = 0
    ignored: int = 0
    rejected: Counter[str] = field(default_factory=Counter)
    last_arrival: float = 0.0
    last_stamp: float = 0.0


class Filter:
    def __init__(self, plan: Plan, engine: Engine, send: Sink, early: EarlyReadings | None) -> None:
        self.plan, self.engine, self.destination = plan, engine, plan.destination
        self._send, self._early = send, early
        self.inbox = Inbox(plan.model.width)
        self.publications, self.overview = Publications(engine), Overview(engine)
        self.encoder, self._changes = Encoder(plan.model, plan.settings), ChangeLog(engine)
        self.tally = Tally()
        self.states = [*plan.model.published.names, UNKNOWN_STATE]  # by a report's state
        self.backlog: Backlog | None = None
        self.ahead: EntitiesAhead | None = None
        self.undecided: set[str] = set()  # entities with future stamps from before a restart
        self.downtime = 0.0
        self.former_states: list[str] = []
        self._has_gateway = any(source.is_gateway for source in plan.inputs)
        self.is_fed = any(source.upstream for source in plan.inputs)
        engine.is_live = True
        self.batch_size = min(engine.batch_size, BYTES_AT_ONCE // self.encoder.template.longest + 1)

    @property
    def is_hearing(self) -> bool:
        return self.engine.deaf_since == math.inf

    def update(self, readings: Readings, topics: list[str], *, from_broker: bool = True) -> None:
        if self._has_gateway and EVERY_ENTITY in readings.entities:
            self._update_with_gateway(readings, topics)
            return
        if len(topics) > self.batch_size:
            for start in range(0, len(topics), self.batch_size):
                part = slice(start, start + self.batch_size)
                self.update(readings.part(part), topics[part], from_broker=from_broker)
            return
        if self.undecided and from_broker:
            self._decide_on_early(readings)
        if self.ahead:
            self.ahead.pull_back(readings)
        if self.backlog and from_broker:
            self._send_unpublished(self.backlog.date(readings))
        updates = self.engine.apply(readings)
        news, outcomes = self._publish(updates, Cause.MESSAGE), updates.outcomes.tobytes()
        if applied := outcomes.count(Outcome.APPLIED):
            last, tally = outcomes.rindex(Outcome.APPLIED), self.tally
            tally.applied += applied
            tally.last_arrival = readings.events["arrival"][last]
            tally.last_stamp = updates.reports.summaries["time"][last]
        if applied < len(topics) or max(news, default=0) >= IMPOSSIBLE:
            self._note_problems(updates, news, topics)

    def _update_with_gateway(self, readings: Readings, topics: list[str]) -> None:
        for is_gateway, run in groupby(
            range(len(topics)), lambda i: readings.entities[i] == EVERY_ENTITY
        ):
            positions = np.array(list(run))
            if not is_gateway:
                self.update(readings.part(positions), [topics[i] for i in positions])
            for i in positions if is_gateway else ():
                names = list(self.engine.entities.rows)
                copies = np.full(len(names), i)
                if names:
                    each = Readings(names, readings.events[copies], readings.values[copies])
                    self.update(each, [topics[i]] * len(names))

    def release_early(self, step: float, now: float, only: set[str] | None = None) -> None:
        """Apply the future stamps that were on time, if the clock was behind by `step`."""
        if self._early and step > 0:
            readings = self._early.release(self.plan.name, self.plan.model, step, now, only)
            if readings.entities:
                self.update(readings, [""] * len(readings.entities), from_broker=False)

    def _decide_on_early(self, readings: Readings) -> None:
        """Our clock was behind if an entity's next stamp follows them; else its own was ahead."""
        following: dict[str, float] = {}
        for entity, stamp in zip(readings.entities, readings.events["stamp"].tolist(), strict=True):
            if entity in self.undecided and not math.isnan(stamp):
                following.setdefault(entity, stamp)
        if following and self._early:
            self.undecided -= following.keys()
            self._early.drop_contradicted(self.plan.name, following)
            self.release_early(self.downtime, readings.events["arrival"].max(), set(following))

    def tick(self, rows: Ints, now: float) -> None:
        """Publish whatever has become news about these rows in the quiet."""
        for start in range(0, len(rows), self.batch_size):
            living = self.publications.living(rows[start : start + self.batch_size])
            cause = Cause.TIMER if self.is_hearing else Cause.UNHEARD
            self._publish(self.engine.project(living, now, is_timer=True), cause)

    def obey(self, command: Command, now: float) -> None:
        row = self.engine.entities.rows.get(command.entity)
        if command.verb == "birth":
            self.publications.publish_again()
        elif command.verb == "set":
            try:
                self._correct(command, now)
            except Rejected as rejected:
                topic = self.destination.topic(command.entity, "set")
                self.inbox.problems.append(Problem(rejected.reason, topic, rejected.detail))
        elif row is None:
            if command.verb == "reset" and 0 < len(command.entity) <= MAX_NAME:
                self._clear_topics([command.entity])  # an earlier store may have left them
        elif command.verb == "reset":
            self.forget(np.array([row]))
        else:
            self._publish(self.engine.project(np.array([row]), now), Cause.REQUEST)

    def _correct(self, command: Command, now: float) -> None:
        state, span = read_correction(command.payload, self.plan.model.published, now)
        if command.entity not in self.engine.entities.rows:
            raise Rejected("entity", "only an entity that has been heard of can be set")
        if not span:
            events = Event.table(1, arrival=now, kind=Kind.SET, state=state)
            values = np.full((1, self.plan.model.width), ABSENT)
            updates = self.engine.apply(Readings([command.entity], events, values))
            self._publish(updates, Cause.MESSAGE)
            span = (float(updates.reports.summaries["time"][0]),) * 2
        self._send(Outputs(self.destination, labels=[Label(command.entity, state, *span)]))

    def expired(self, now: float) -> Ints:
        """Another filter speaks only of changes, so what it feeds is not gone while it is known."""
        rows = self.engine.expired(now)
        return (
            self.overview.in_state(rows, self.states.index(UNKNOWN_STATE)) if self.is_fed else rows
        )

    def forget(self, rows: Ints) -> None:
        names = self.engine.entities.names_of(rows)
        self.engine.forget(rows)
        self.overview.forget(rows)
        self._clear_topics(names)

    def cut_holds(self, since: float, trust: Trust) -> None:
        self._send_unpublished(cut_holds(self.engine, since, trust))
        self.publications.look_again()

    def _send_unpublished(self, all_updates: Iterable[Updates]) -> None:
        """Their beliefs are of the past, but they belong in history."""
        for updates in all_updates:
            changes = self._changes.news(updates)
            self._send(Outputs(self.destination, updates=updates, is_applied=True, changes=changes))

    def census(self) -> Counter[str]:
        """How many entities are in each state."""
        census: Counter[str] = Counter()
        for state, count in zip(self.states, self.overview.census(), strict=True):
            census[state] += count
        return census

    def take_problems(self) -> list[Problem]:
        """Count and return the rejections since the last call."""
        inbox = self.inbox
        problems, inbox.problems = inbox.problems, []
        self.tally.ignored, inbox.ignored = self.tally.ignored + inbox.ignored, 0
        if problems:
            self.tally.rejected.update(problem.reason for problem in problems)
        return problems

    def _clear_topics(self, names: list[str]) -> None:
        cleared = [(topic, b"") for topic in self.destination.retained_topics(names)]
        self._send(Outputs(self.destination, retained=cleared, forgotten=names))

    def _note_problems(self, updates: Updates, news: bytes, topics: list[str]) -> None:
        for i, outcome in enumerate(updates.outcomes.tolist()):
            if not outcome and not news[i] & IMPOSSIBLE:
                continue
            reason = Outcome(outcome).name.lower() if outcome else "impossible"
            if reason in EXPLANATIONS:
                self.inbox.problems.append(Problem(reason, topics[i], EXPLANATIONS[reason]))
            else:
                self.inbox.ignored += 1
        if self._early and (is_early := updates.outcomes == Outcome.FUTURE).any():
            self._early.keep(self.plan.name, self.plan.model, updates.readings.part(is_early))

    def _publish(self, updates: Updates, cause: Cause) -> bytes:
        """Returns what was news."""
        found, of_messages = self.publications.news(updates, cause), cause == Cause.MESSAGE
        self.overview.note(updates, found, of_messages=of_messages)
        # Plain Python: for the few reports that are more than a belief, numpy's calls cost more.
        names, reports, destination = updates.readings.entities, updates.reports, self.destination
        news, retained, quiet = found.tobytes(), [], []
        states = reports.summaries["state"]
        for i in [match.start() for match in _MORE_THAN_A_BELIEF.finditer(news)]:
            name, is_first = names[i], news[i] & FIRST_STATE
            if is_first and destination.homeassistant:
                awaited = [self.states[i] for i in self.plan.settings.until if self.plan.model.step]
                config = announcement(
                    destination, name, self.encoder.states, awaited, self.former_states
                )
                retained.append((destination.discovery_topic(name), config))
            if news[i] & NEW_STATE:
                retained.append((destination.topic(name, "state"), self.states[states[i]].encode()))
            # A belief that the broker or Home Assistant holds may be from before an outage.
            is_held = destination.retain or destination.homeassistant
            if not (news[i] & NEW_BELIEF or (is_first and is_held)):
                quiet.append(i)
        if quiet:
            said = np.delete(np.arange(len(names)), quiet)
            names = [names[i] for i in said.tolist()]
            reports = Reports(reports.summaries[said], reports.numbers[said])
        beliefs, is_heard = self.encoder.payloads(names, reports), cause != Cause.UNHEARD
        told, changes = (updates, self._changes.news(updates)) if is_heard else (None, [])
        self._send(Outputs(destination, names, beliefs, retained, told, of_messages, [], changes))
        return news
