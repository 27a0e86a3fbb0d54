"""One filter's outputs as another's inputs, inside the daemon.

A change of state is passed on with the time at which it happened, not when it was noticed.
"""

from typing import NamedTuple

import numpy as np

from streamfilter.durations import SECOND
from streamfilter.engine.events import UNSTAMPED, Kind
from streamfilter.engine.reports import STATE_BASE, Updates
from streamfilter.engine.runs import HEAD
from streamfilter.hmm.values import word
from streamfilter.messages.decoding.inputs import Input
from streamfilter.messages.decoding.reader import Reader
from streamfilter.messages.decoding.resolver import Resolver
from streamfilter.messages.decoding.topics import escape
from streamfilter.messages.filter import Filter, Outputs
from streamfilter.messages.publishing.changes import ChangeLog
from streamfilter.messages.publishing.encode import UNKNOWN_STATE


class Delivery(NamedTuple):
    time: float
    entity: str
    payload: bytes
    is_repeat: bool  # it says what is so, as a retained message does


class Feed:
    """One input of the filter that is fed."""

    def __init__(self, source: Input, target: Filter) -> None:
        self.source, self._target, self._readers = source, target, list[Reader]()
        self._resolve = Resolver(source, target.plan.model, target.inbox, self._readers)
        self._wanted = set(map(word, source.any_of))
        self._known: set[str] = set()
        self._matching: set[str] = set()

    def deliver(self, deliveries: list[Delivery]) -> None:
        """Into the target's inbox."""
        pattern = self.source.pattern
        only = pattern.literals.get(len(pattern.levels) - 2)
        ours = []
        for each in deliveries:
            levels = [*pattern.levels[:-2], each.entity, pattern.levels[-1]]
            if (only is None or only == escape(each.entity)) and (found := self._resolve(levels)):
                ours.append((each, "/".join(levels), found))
        moments = [(each.time, each.is_repeat) for each, _, _ in ours]
        for i, ((time, entity, payload, is_repeat), topic, (reader, naming)) in enumerate(ours, 1):
            if self._wanted:
                payload = self._joined(entity, payload.decode())
                if i < len(ours) and moments[i] == (time, is_repeat):
                    continue  # what changes at one moment is told together
            before = len(self._target.inbox.entities)
            self._readers[reader].read(topic, naming, payload, is_repeat, True, time)
            if payload == UNKNOWN_STATE.encode() and len(self._target.inbox.entities) > before:
                self._go_offline(self._readers[reader], topic, time, is_repeat)

    def _go_offline(self, reader: Reader, topic: str, time: float, is_repeat: bool) -> None:
        """The sensor that has just been told `unknown`, unless it has a meaning for that word."""
        inbox, entities = self._target.inbox, self._target.engine.entities
        entity, packed = inbox.entities[-1], bytes(inbox.values[-8 * inbox.width :])
        values, row = np.frombuffer(packed), entities.rows.get(entity)
        if np.isfinite(values).any():
            return
        was_offline = (
            row is not None
            and entities.arrays["cells"]["offline"][row, HEAD, np.isnan(values)].all()
        )
        if (
            was_offline and not is_repeat and inbox.entities.count(entity) == 1
        ):  # hearing of it would revive it
            inbox.keep_since(len(inbox.entities) - 1, None)
        else:
            reader.add(topic, entity, Kind.OFFLINE, UNSTAMPED, packed, False, True, time)

    def _joined(self, entity: str, state: str) -> bytes:
        (self._known.discard if state == UNKNOWN_STATE else self._known.add)(entity)
        (self._matching.add if word(state) in self._wanted else self._matching.discard)(entity)
        return b"true" if self._matching else b"false" if self._known else UNKNOWN_STATE.encode()


class Feeder:
    """A filter that others are fed by."""

    def __init__(self, active: Filter) -> None:
        self.filter, self.feeds = active, list[Feed]()
        self._log = ChangeLog(active.engine, "fed")
        self._waiting: dict[str, list[Delivery]] = {"state": [], "belief": []}

    def note(self, outputs: Outputs, now: float) -> None:
        updates, states = outputs.updates, self._waiting["state"]
        for entity in outputs.forgotten:
            states.append(Delivery(now, entity, UNKNOWN_STATE.encode(), False))
        if updates is None:
            return
        for change in self._log.news(updates):
            time = self._by_our_clock(change.entity, round(change.time * SECOND))
            states.append(Delivery(min(time, now), change.entity, change.new.encode(), False))
        if any(
            feed.source.upstream and feed.source.upstream.leaf == "belief" for feed in self.feeds
        ):
            pairs = zip(outputs.believers, outputs.beliefs, strict=True)
            self._waiting["belief"] += [
                Delivery(now, entity, belief, False) for entity, belief in pairs
            ]

    def repeat_states(self, now: float) -> None:
        """As they are at that time, with nothing that came before it still to be told."""
        engine = self.filter.engine
        rows = engine.entities.living()
        for start in range(0, len(rows), engine.batch_size):
            updates: Updates = engine.project(rows[start : start + engine.batch_size], now)
            summaries, fed = updates.reports.summaries, engine.entities.arrays[self._log.key]
            fed["state"][updates.rows] = summaries["state"] + STATE_BASE
            fed["since"][updates.rows] = summaries["time"]
            for entity, state in zip(updates.readings.entities, summaries["state"], strict=True):
                payload = self.filter.states[state].encode()
                self._waiting["state"].append(Delivery(now, entity, payload, True))

    def pass_on(self) -> None:
        for leaf, deliveries in self._waiting.items():
            deliveries.sort(key=lambda delivery: delivery.time)
            for feed in self.feeds if deliveries else ():
                if feed.source.upstream and feed.source.upstream.leaf == leaf:
                    feed.deliver(deliveries)
            deliveries.clear()

    def _by_our_clock(self, entity: str, time: float) -> float:
        entities = self.filter.engine.entities
        if not entities.layout.stamped:
            return time
        return time + float(
            np.asarray(entities.by_place("queues")["to_clock"])[entities.rows[entity]]
        )
