"""The filters at work: messages in, outputs out. Every way in that has topics goes through here."""

import math
from collections.abc import Iterable

import numpy as np

from streamfilter.durations import MINUTE, SECOND
from streamfilter.engine.clock_steps import EntitiesAhead, move_with_clock
from streamfilter.engine.engine import Engine
from streamfilter.engine.events import Event, Readings
from streamfilter.engine.gaps import Backlog, Trust
from streamfilter.engine.snapshot import restore, take_snapshot
from streamfilter.hmm.jit import Ints
from streamfilter.messages.decoding.births import Births
from streamfilter.messages.early import EarlyReadings
from streamfilter.messages.feeds import Feed, Feeder
from streamfilter.messages.filter import Filter, Outputs, Sink
from streamfilter.messages.plan import Plan
from streamfilter.messages.router import Command, Messages, Router

VALUES_AT_ONCE = 2**24  # that decoding may leave in the inboxes
BLINK = 10 * SECOND  # a broker that is out of reach for longer may have been so for the devices too
CLOCK_SETTING = 15 * MINUTE  # after a start, in which a step forward is taken to correct the clock


class Pipeline:
    def __init__(self, send: Sink, early: EarlyReadings | None = None) -> None:
        """`send` takes each output as it is made. Without `early`, future stamps are lost."""
        self.filters: dict[str, Filter] = {}
        self.deaf_since = math.inf
        self._send, self._early = send, early
        self.births, self.router = Births(), Router([])
        self._feeders: dict[str, Feeder] = {}
        self._now = 0.0  # the latest time that it has been given
        self._backlog_ended: float | None = None
        self._started = self._last_run_ended = 0.0  # the first moves with the clock
        self._later_steps = 0.0  # forward, after CLOCK_SETTING, and not undone
        self._unreached_since, self._doubts_broker = math.inf, False

    def load(self, plans: Iterable[tuple[Plan, Engine]]) -> None:
        """Replace the filters, each after any that feed it. Those that stay keep their counts."""
        before, self.filters, self._feeders = self.filters, {}, {}
        for plan, engine in plans:
            new = self.filters[plan.name] = Filter(plan, engine, self._take_outputs, self._early)
            if old := before.get(plan.name):
                new.tally, new.overview.surprises = old.tally, old.overview.surprises
                engine.known_time = old.engine.known_time
                if old.ahead:
                    new.ahead = EntitiesAhead(engine.entities, old.ahead.now, engine.known_time)
            for source in plan.inputs:
                if source.upstream:
                    name = source.upstream.filter
                    feeder = self._feeders.get(name) or Feeder(self.filters[name])
                    self._feeders.setdefault(name, feeder).feeds.append(Feed(source, new))
        counted = {reader.purpose: reader for reader in self.router.readers}
        self.router = Router(((f.plan, f.inbox) for f in self.filters.values()), self.births)
        for reader in self.router.readers:
            if same := counted.get(reader.purpose):
                reader.matched, reader.ignored = same.matched, same.ignored
                reader.last_ignored = same.last_ignored
        width = sum((4 + f.plan.model.width) * len(f.plan.inputs) for f in self.filters.values())
        self._messages_at_once = VALUES_AT_ONCE // width + 1
        self._tell_of_hearing()
        if before:
            self._repeat_states(min(self._now, self.deaf_since))

    def receive(self, messages: Messages, arrival: float) -> None:
        self._bring_up_feeders(arrival)
        if self._doubts_broker:  # until it shows that it has kept something
            self._doubts_broker = all(r or not n for r, n in zip(*messages[2:], strict=True))
        size = self._messages_at_once
        for start in range(0, len(messages.topics), size):
            part = messages
            if len(messages.topics) > size:
                part = Messages._make(column[start : start + size] for column in messages)
            for command in self.router.decode(part, arrival):
                self.update()
                self._obey(command, arrival)
            self.update()
            self.router.trim(sum(len(active.engine.entities) for active in self.filters.values()))

    def tick(self, name: str, rows: Ints, now: float) -> None:
        """Publish what has become news about some of a filter's entities in the quiet."""
        self._bring_up_feeders(now)
        self.filters[name].tick(rows, now)
        self._feed()

    def forget(self, name: str, rows: Ints, now: float) -> None:
        self._bring_up_feeders(now)
        self.filters[name].forget(rows)
        self._feed()

    def _obey(self, command: Command, now: float) -> None:
        active = self.filters[command.filter]
        population = len(active.engine.entities)
        active.obey(command, now)
        self._feed()
        if active.is_fed and len(active.engine.entities) < population:
            self._repeat_states(min(now, self.deaf_since))  # or it would hear only of changes

    def update(self) -> None:
        """Apply what the router has left in the inboxes."""
        for active in self.filters.values():
            if active.inbox.entities:
                active.update(*active.inbox.take())
        self._feed()

    def _take_outputs(self, outputs: Outputs) -> None:
        self._send(outputs)
        if feeder := self._feeders.get(outputs.destination.filter):
            feeder.note(outputs, self._now)

    def _bring_up_feeders(self, now: float) -> None:
        """Their changes in silence come before anything later, whenever the timer last ran."""
        self._now = now
        for name, active in self.filters.items() if self._feeders else ():
            if name in self._feeders and active.is_hearing:
                self._feed(before=name)
                active.tick(active.publications.due(now), now)
        self._feed()

    def _feed(self, before: str | None = None) -> None:
        for name, active in self.filters.items() if self._feeders else ():
            if active.inbox.entities:
                readings, topics = active.inbox.take()
                order = np.argsort(readings.events["arrival"], kind="stable")
                active.update(readings.part(order), [topics[i] for i in order], from_broker=False)
            if name == before:
                return
            if name in self._feeders:
                self._feeders[name].pass_on()

    def _repeat_states(self, now: float) -> None:
        """For filters that are new, or whose holds have been cut."""
        for name in self.filters:
            if name in self._feeders:
                self._feeders[name].repeat_states(now)
                self._feed()

    def resume(self, heard_until: float, now: float, booted: float = -math.inf) -> None:
        """Begin a run with stored entities. It is deaf until `catch_up`."""
        latest = (f.engine.entities.used("arrivals").max(initial=0) for f in self.filters.values())
        ended = max(heard_until, *map(float, latest))
        self._started = self._last_run_ended = self.deaf_since = ended
        for name, active in self.filters.items():
            active.engine.known_time, active.downtime = ended, now - ended
            active.undecided = self._early.entities(name) if self._early else set()
        if now < ended:
            self.step_clock(now - ended, now)
        self._started = self._now = now
        self._repeat_states(self.deaf_since)
        self.lose_hearing(self.deaf_since)
        self._unreached_since = -math.inf if booted > ended else now  # a power cut takes both

    def lose_hearing(self, since: float) -> None:
        self.deaf_since, self._backlog_ended = min(self.deaf_since, since), None
        self._unreached_since = min(self._unreached_since, since)
        self._tell_of_hearing()
        self._cut_holds(Trust.ASSURED)
        for active in self.filters.values():
            active.publications.publish_again()

    def reconnect(self, now: float, *, has_backlog: bool) -> None:
        """With `has_backlog`, the broker has kept what came at QoS 1, and that comes first."""
        self._now = now
        self._doubts_broker |= now - self._unreached_since > BLINK
        self._unreached_since = math.inf
        if not has_backlog:
            self._cut_holds(Trust.NONE)
            return
        if self._doubts_broker:
            self._cut_holds(Trust.STAMPED)
        self._backlog_ended = now
        self._tell_of_hearing()

    def catch_up(self, now: float, trust: Trust = Trust.ASSURED) -> None:
        """All that was sent before now has been received, or never will be."""
        if self._doubts_broker or trust < Trust.ASSURED:
            self._cut_holds(Trust.NONE if self._doubts_broker else trust)
        self.deaf_since, self._backlog_ended, self._doubts_broker = math.inf, None, False
        self._tell_of_hearing()
        for active in self.filters.values():
            undecided, active.undecided = active.undecided, set()
            active.release_early(active.downtime, now, undecided)
        self._bring_up_feeders(now)
        self._repeat_states(now)

    def _cut_holds(self, trust: Trust) -> None:
        for active in self.filters.values():
            active.cut_holds(self.deaf_since, trust)

    def _tell_of_hearing(self) -> None:
        ended = self._backlog_ended
        for active in self.filters.values():
            active.engine.deaf_since = self.deaf_since
            active.backlog = (
                None if ended is None else Backlog(active.engine, self.deaf_since, ended)
            )
            active.inbox.is_delayed = bool(active.backlog and active.backlog.is_long)
            active.publications.look_again()

    def step_clock(self, by: float, now: float) -> None:
        """The wall clock has been set, which takes no time.

        But soon after a start, a step forward means that the daemon was down for longer than it
        seemed. Entities that this run has not heard then move only to stay behind the start.
        """
        started, is_soon = self._started, now - by - self._started < CLOCK_SETTING
        for_all = max(by, -self._later_steps) if by < 0 else 0 if is_soon else by
        behind = min(started - self._last_run_ended, 0)
        self._later_steps += for_all
        self._last_run_ended += for_all
        self._started += by
        self._unreached_since += by
        unheard_by = for_all + min(self._started - self._last_run_ended, 0) - behind
        for active in self.filters.values():
            entities = active.engine.entities
            rows = entities.living()
            is_unheard = entities.arrays["arrivals"][rows] <= started
            move_with_clock(entities, rows[~is_unheard], by)
            if unheard_by:
                move_with_clock(entities, rows[is_unheard], unheard_by)
            if by < 0:
                active.ahead = EntitiesAhead(entities, now, active.engine.known_time)
        self.deaf_since += unheard_by if self.deaf_since <= started else by
        if self._backlog_ended is not None:
            self._backlog_ended += by
        self._tell_of_hearing()
        self._now = now
        self._repeat_states(min(now, self.deaf_since))
        for active in self.filters.values():
            active.release_early(by, now)
            self._feed()


def warm_up(plan: Plan) -> None:
    """Compile or load the kernels that a filter needs, so that no message waits for that."""
    rehearsal = Filter(plan, Engine(plan.model, plan.settings), lambda outputs: None, None)
    rehearsal.update(Readings(["entity"], Event.table(1), np.zeros((1, plan.model.width))), [""])
    entities, rows = rehearsal.engine.entities, np.array([0])
    restore(entities, rows, take_snapshot(entities, rows, whole=True))
    rehearsal.forget(rows)
