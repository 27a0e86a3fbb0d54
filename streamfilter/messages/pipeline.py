"""The filters at work: messages in, outputs out. Every way in that has topics goes through here."""

import math
from collections.abc import Iterable

import numpy as np

from streamfilter.engine.clock_steps import EntitiesAhead, move_with_clock
from streamfilter.engine.engine import Engine
from streamfilter.engine.events import Event, Readings
from streamfilter.engine.gaps import Backlog
from streamfilter.engine.snapshot import restore, take_snapshot
from streamfilter.messages.early import EarlyReadings
from streamfilter.messages.filter import Filter, Sink
from streamfilter.messages.plan import Plan
from streamfilter.messages.router import Messages, Router

VALUES_AT_ONCE = 2**24  # that decoding may leave in the inboxes


class Pipeline:
    def __init__(self, send: Sink, early: EarlyReadings | None = None) -> None:
        """`send` takes each output as it is made. Without `early`, future stamps are lost."""
        self.filters: dict[str, Filter] = {}
        self.deaf_since = math.inf
        self._send, self._early = send, early
        self._backlog_ended: float | None = None
        self._started = self._last_run_ended = 0.0  # the first moves with the clock

    def load(self, plans: Iterable[tuple[Plan, Engine]]) -> None:
        """Replace the filters. Those that keep their name keep their counts."""
        before, self.filters = self.filters, {}
        for plan, engine in plans:
            new = self.filters[plan.name] = Filter(plan, engine, self._send, self._early)
            if old := before.get(plan.name):
                new.tally, new.overview.surprises = old.tally, old.overview.surprises
                engine.known_time = old.engine.known_time
                if old.ahead:
                    new.ahead = EntitiesAhead(engine.entities, old.ahead.now)
        self.router = Router((active.plan, active.inbox) for active in self.filters.values())
        width = sum((4 + f.plan.model.width) * len(f.plan.inputs) for f in self.filters.values())
        self._messages_at_once = VALUES_AT_ONCE // width + 1
        self._tell_of_hearing()

    def receive(self, messages: Messages, arrival: float) -> None:
        size = self._messages_at_once
        for start in range(0, len(messages.topics), size):
            part = messages
            if len(messages.topics) > size:
                part = Messages._make(column[start : start + size] for column in messages)
            for command in self.router.decode(part, arrival):
                self._update()
                self.filters[command.filter].obey(command, arrival)
            self._update()
            self.router.trim(sum(len(active.engine.entities) for active in self.filters.values()))

    def _update(self) -> None:
        for active in self.filters.values():
            if active.inbox.entities:
                active.update(*active.inbox.take())

    def addressees(self, messages: Messages, arrival: float) -> list[tuple[str, str]]:
        """The filters and entities that messages concern. Nothing is applied."""
        found = [
            (command.filter, command.entity) for command in self.router.decode(messages, arrival)
        ]
        for name, active in self.filters.items():
            if active.inbox.entities:
                found += [(name, entity) for entity in active.inbox.take()[0].entities]
        self.router.trim(0)
        return list(dict.fromkeys(found))

    def receive_for(self, name: str, entity: str, messages: Messages, arrival: float) -> None:
        """For one of their addressees alone. What was rejected has been counted already."""
        for command in self.router.decode(messages, arrival):
            self.filters[command.filter].obey(command, arrival)
        for active in self.filters.values():
            active.inbox.problems, active.inbox.ignored = [], 0
            if active.inbox.entities:
                readings, topics = active.inbox.take()
                if active.plan.name == name:
                    own = readings.part(np.array([other == entity for other in readings.entities]))
                    active.update(own, topics[: len(own.entities)])
        self.router.trim(0)

    def resume(self, heard_until: float, now: float) -> None:
        """Begin a run with stored entities. It is deaf until `catch_up`."""
        latest = (f.engine.entities.used("arrivals").max(initial=0) for f in self.filters.values())
        ended = max(heard_until, *map(float, latest))
        self._started = self._last_run_ended = ended
        self.deaf_since = ended
        for active in self.filters.values():
            active.engine.known_time = ended
        if now < ended:
            self.step_clock(now - ended, now)
        self._started = now
        self._release_early(now - ended, now)
        self.lose_hearing(self.deaf_since)

    def lose_hearing(self, since: float) -> None:
        self.deaf_since, self._backlog_ended = min(self.deaf_since, since), None
        self._tell_of_hearing()
        for active in self.filters.values():
            active.cut_holds(self.deaf_since, even_assured=False)
            active.publications.publish_again()

    def reconnect(self, now: float, *, has_backlog: bool) -> None:
        """With `has_backlog`, the broker has kept what came at QoS 1, and that comes first."""
        if has_backlog:
            self._backlog_ended = now
            self._tell_of_hearing()
        else:
            self._cut_every_hold()

    def catch_up(self, *, missed_some: bool) -> None:
        """All that was sent before now has been received, or never will be."""
        if missed_some:
            self._cut_every_hold()
        self.deaf_since, self._backlog_ended = math.inf, None
        self._tell_of_hearing()

    def _cut_every_hold(self) -> None:
        for active in self.filters.values():
            active.cut_holds(self.deaf_since, even_assured=True)

    def _tell_of_hearing(self) -> None:
        ended = self._backlog_ended
        for active in self.filters.values():
            active.engine.deaf_since = self.deaf_since
            active.backlog = (
                None if ended is None else Backlog(active.engine, self.deaf_since, ended)
            )
            active.publications.look_again()

    def step_clock(self, by: float, now: float) -> None:
        """The wall clock has been set, which takes no time.

        But for entities that this run has not heard, a step forwards means that the daemon was
        down for longer than it seemed. They move only to stay behind the start.
        """
        behind, started = min(self._started - self._last_run_ended, 0), self._started
        self._started += by
        unheard_by = min(self._started - self._last_run_ended, 0) - behind
        for active in self.filters.values():
            entities = active.engine.entities
            rows = entities.living()
            is_unheard = entities.arrays["arrivals"][rows] <= started
            move_with_clock(entities, rows[~is_unheard], by)
            if unheard_by:
                move_with_clock(entities, rows[is_unheard], unheard_by)
            if by < 0:
                active.ahead = EntitiesAhead(entities, now)
        self.deaf_since += unheard_by if self.deaf_since <= started else by
        if self._backlog_ended is not None:
            self._backlog_ended += by
        self._tell_of_hearing()
        self._release_early(by, now)

    def _release_early(self, step: float, now: float) -> None:
        for name, active in self.filters.items() if self._early and step > 0 else ():
            assert self._early
            readings = self._early.release(name, active.plan.model, step, now)
            if readings.entities:
                active.update(readings, [""] * len(readings.entities))


def warm_up(plan: Plan) -> None:
    """Compile or load the kernels that a filter needs, so that no message waits for that."""
    rehearsal = Filter(plan, Engine(plan.model, plan.settings), lambda outputs: None, None)
    rehearsal.update(Readings(["entity"], Event.table(1), np.zeros((1, plan.model.width))), [""])
    entities, rows = rehearsal.engine.entities, np.array([0])
    restore(entities, rows, take_snapshot(entities, rows, whole=True))
    rehearsal.forget(rows)
