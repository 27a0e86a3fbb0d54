"""The pipeline, between Kafka's records and its state store."""

import math
import threading
import time
from collections.abc import Iterator
from typing import Any

from msgspec.msgpack import decode, encode
from msgspec.structs import replace
from quixstreams import State

from streamfilter.clock import now
from streamfilter.config import Config, KafkaSpec
from streamfilter.engine.engine import Engine
from streamfilter.errors import UserError, at
from streamfilter.kafka.addressing import Addressed, addressees, receive_addressed
from streamfilter.kafka.state import Residents
from streamfilter.messages.decoding.inbox import Problem
from streamfilter.messages.filter import Outputs
from streamfilter.messages.pipeline import Pipeline, warm_up
from streamfilter.messages.plan import Plan, longest_hold
from streamfilter.messages.router import Messages
from streamfilter.web.monitor import Monitor

RESIDENTS = 100_000  # the latest of each filter stay in memory


def entity_key(value: bytes) -> bytes:
    message = decode(value, type=Addressed)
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
        pipeline.load(
            (plan, Engine(plan.model, replace(plan.settings, max_entities=2**62)))
            for plan in config.plans.values()
        )
        self._residents = {
            name: Residents(active, min(RESIDENTS, active.plan.settings.max_entities))
            for name, active in pipeline.filters.items()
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
            targets = addressees(
                self._pipeline, Messages([topic], [payload], [False], [True]), arrival
            )
            for active in () if topic else self._pipeline.filters.values():
                active.inbox.problems.append(Problem("entity", "", "the record has no MQTT topic"))
            self.monitor.note_batch(0, 0)
        return [encode(Addressed(*target, topic, payload, arrival)) for target in targets]

    def update(self, batch: list[tuple[bytes, State[str, bytes]]]) -> list[tuple[str, bytes]]:
        """Apply messages, each with its entity's state. Returns the topics and payloads to send."""
        began, addressed = time.perf_counter(), []
        states: dict[str, dict[str, State[str, bytes]]] = {name: {} for name in self._residents}
        for value, state in batch:
            if (each := decode(value, type=Addressed)).filter in states:
                states[each.filter][each.entity] = state
                addressed.append(each)
        with self.lock:
            for name, residents in self._residents.items():
                residents.load(states[name])
            self._outputs.clear()
            # Decoded again, so that a message in transit is read by the config that applies it.
            receive_addressed(self._pipeline, addressed)
            records = [record for outputs in self._outputs for record in self._records(outputs)]
            for name, residents in self._residents.items():
                residents.save(states[name])
            self.monitor.note_batch(len(addressed), time.perf_counter() - began)
        return records

    def _records(self, outputs: Outputs) -> Iterator[tuple[str, bytes]]:
        yield from zip(outputs.belief_topics, outputs.beliefs, strict=True)
        yield from outputs.change_messages
        published = self._residents[outputs.destination.filter].published
        for topic, said in outputs.retained:
            if topic in published and said != published[topic]:
                published[topic] = said
                yield topic, said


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
