"""The pipeline, one record and one entity at a time."""

import math
import threading
import time
from typing import Any

import msgspec
import numpy as np
from msgspec.msgpack import decode, encode
from quixstreams import State

from streamfilter.clock import now
from streamfilter.config import Config, KafkaSpec
from streamfilter.engine.engine import Engine
from streamfilter.errors import UserError, at
from streamfilter.kafka.state import EntityState
from streamfilter.messages.decoding.inbox import Problem
from streamfilter.messages.filter import Filter, Outputs
from streamfilter.messages.pipeline import Pipeline, warm_up
from streamfilter.messages.plan import Plan, longest_hold
from streamfilter.messages.router import Messages
from streamfilter.web.monitor import Monitor

SHOWN_ENTITIES = 10_000  # the latest of each filter stay in memory, for the metrics and the page


class Message(msgspec.Struct, array_like=True):
    """An MQTT message on its way to one entity's partition."""

    filter: str
    entity: str
    topic: str
    payload: bytes
    arrival: float


def entity_key(value: bytes) -> bytes:
    message = decode(value, type=Message)
    return f"{message.filter}/{message.entity}".encode()


class Worker:
    def __init__(self, config: Config, spec: KafkaSpec) -> None:
        for plan in config.plans.values():
            with at("filters", plan.name):
                _check_needs(plan)
            warm_up(plan)
        self.spec = spec
        self.lock = threading.RLock()  # the HTTP server reads the filters from its own thread
        self._outputs: list[Outputs] = []
        self._pipeline = pipeline = Pipeline(self._outputs.append)
        pipeline.load((plan, Engine(plan.model, plan.settings)) for plan in config.plans.values())
        self._states = {
            name: EntityState(active.engine) for name, active in pipeline.filters.items()
        }
        self.monitor = Monitor(pipeline, now, config.metric_entities)

    def address(self, value: bytes | None, key: Any, timestamp: int, headers: Any) -> list[bytes]:
        """One message for each entity that a record concerns."""
        named = dict(headers or ()).get(self.spec.topic_header) if self.spec.topic_header else key
        topic, payload, arrival = (
            (named or b"").decode(errors="replace"),
            value or b"",
            timestamp * 1000.0,
        )
        with self.lock:
            targets = self._pipeline.addressees(
                Messages([topic], [payload], [False], [True]), arrival
            )
            for active in () if topic else self._pipeline.filters.values():
                active.inbox.problems.append(Problem("entity", "", "the record has no MQTT topic"))
            self.monitor.note_batch(0, 0)
        return [encode(Message(*target, topic, payload, arrival)) for target in targets]

    def update(self, value: bytes, state: State[str, bytes]) -> list[tuple[str, bytes]]:
        """Bring the entity in from the state store, apply its message, and put it back."""
        began, (name, entity, topic, payload, arrival) = time.perf_counter(), _fields(value)
        with self.lock:
            if not (active := self._pipeline.filters.get(name)):
                return []
            _make_room(active, entity)
            published = self._states[name].load(entity, state)
            self._outputs.clear()
            # Decoded again, so that a message in transit is read by the config that applies it.
            messages = Messages([topic], [payload], [False], [True])
            self._pipeline.receive_for(name, entity, messages, arrival)
            self.monitor.note_batch(1, time.perf_counter() - began)
            records: list[tuple[str, bytes]] = []
            for outputs in self._outputs:
                records += zip(outputs.belief_topics, outputs.beliefs, strict=True)
                records += outputs.change_messages
                for state_topic, said in outputs.retained:
                    if said != published:
                        records.append((state_topic, published := said))
            self._states[name].save(entity, published, state)
        return records


def _fields(value: bytes) -> tuple[str, str, str, bytes, float]:
    return msgspec.structs.astuple(decode(value, type=Message))


def _make_room(active: Filter, entity: str) -> None:
    known = active.engine.entities.rows
    # What is in memory may be behind the store, if the partition has been away.
    if entity in known:
        active.engine.forget(np.array([known[entity]]))
    elif len(known) >= min(SHOWN_ENTITIES, active.engine.settings.max_entities):
        active.forget(np.array(list(known.values())[: len(known) // 10 + 1]))


def _check_needs(plan: Plan) -> None:
    settings = plan.settings
    for key, is_set, need in (
        (
            "stale_after",
            settings.stale_after not in (math.inf, longest_hold(plan.model)),
            "the timer",
        ),
        ("forget_after", settings.forget_after < math.inf, "the timer"),
        ("inputs", any(source.upstream for source in plan.inputs), "another filter's entities"),
        (
            "inputs",
            any(s.is_gateway or s.format == "sparkplug" for s in plan.inputs),
            "all entities in one place",
        ),
        ("homeassistant", plan.destination.homeassistant, "retained MQTT topics"),
        ("publish.min_change", settings.min_change, "a memory of what was published"),
    ):
        if is_set:
            raise UserError(f"needs {need}, which a Kafka worker does not have; remove it", key)
