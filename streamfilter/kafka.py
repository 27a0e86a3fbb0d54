"""One worker of a Kafka consumer group. Quix Streams moves the records and the state."""

import asyncio
import math
import threading
import time
import zlib
from collections.abc import Iterator
from concurrent.futures import Future
from functools import reduce
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from confluent_kafka import KafkaException
from pydantic import ValidationError
from quixstreams import Application, State
from quixstreams.exceptions import QuixException
from quixstreams.kafka import ConnectionConfig
from quixstreams.models import Serializer

from streamfilter.config import Config, KafkaSpec
from streamfilter.engine.carry import carry_over
from streamfilter.engine.engine import Engine
from streamfilter.engine.events import Readings
from streamfilter.engine.snapshot import Definition, Snapshot, restore, take_snapshot
from streamfilter.errors import UserError, at, in_file
from streamfilter.messages.filter import Filter, Outputs, warm_up
from streamfilter.messages.plan import Plan
from streamfilter.messages.router import Command, Router
from streamfilter.web.monitor import Gauge, Monitor
from streamfilter.web.server import serve

SHOWN_ENTITIES = 10_000  # the latest of each filter stay in memory, for the metrics and the page
encode, decode = msgspec.msgpack.encode, msgspec.msgpack.decode


class Message(msgspec.Struct, array_like=True):
    """An MQTT message on its way to one entity's partition."""

    filter: str
    entity: str
    topic: str
    payload: bytes
    arrival: float


class Stored(msgspec.Struct, array_like=True):
    definition: int  # a checksum of the entity's `definition`, which is stored apart
    snapshot: Snapshot
    state: bytes  # as last published


class Worker:
    def __init__(self, config: Config, spec: KafkaSpec) -> None:
        self.spec, self.monitor = spec, Monitor(config.metric_entities)
        self.lock = threading.RLock()  # the HTTP server reads the filters from its own thread
        for plan in config.plans.values():
            with at("filters", plan.name):
                _check_needs(plan)
            warm_up(plan)
        self.monitor.show([Filter(p, Engine(p.model, p.settings)) for p in config.plans.values()])
        self._router = Router((f.plan, f.inbox) for f in self.monitor.filters.values())
        self._definitions = {
            name: encode(Definition(plan.document, plan.settings))
            for name, plan in config.plans.items()
        }
        self._checksums = {name: zlib.crc32(blob) for name, blob in self._definitions.items()}

    def address(self, value: bytes | None, key: Any, timestamp: int, headers: Any) -> list[bytes]:
        """One message for each entity that a record concerns."""
        named = dict(headers or ()).get(self.spec.topic_header) if self.spec.topic_header else key
        topic, arrival = (named or b"").decode(errors="replace"), timestamp * 1000.0
        with self.lock:
            commands, readings = self._decode(topic, value or b"", arrival)
            if not topic:
                for active in self.monitor.filters.values():
                    active.inbox.problems.append(("entity", "", "the record has no MQTT topic"))
            self.monitor.note_batch(0, 0)
        targets = [(command.filter, command.entity) for command in commands]
        targets += [(name, entity) for name, some in readings.items() for entity in some.entities]
        return [encode(Message(*t, topic, value or b"", arrival)) for t in dict.fromkeys(targets)]

    def update(self, value: bytes, state: State[str, bytes]) -> list[tuple[str, bytes]]:
        """Bring the entity in from the state store, apply its message, and put it back."""
        began, message = time.perf_counter(), decode(value, type=Message)
        with self.lock:
            if not (active := self.monitor.filters.get(message.filter)):
                return []
            told = self._load(active, message.entity, state)
            outputs = list(self._apply(active, message))
            self.monitor.note_batch(1, time.perf_counter() - began)
            records = [pair for out in outputs for pair in zip(*out[:2], strict=True)]
            for topic, payload in (pair for out in outputs for pair in out.retained):
                if payload != told:
                    records.append((topic, told := payload))
            if (row := active.engine.entities.rows.get(message.entity)) is None:
                state.delete("entity")
                state.delete("definition")
            else:
                snapshot = take_snapshot(active.engine, row, row + 1)
                state.set_bytes(
                    "entity", encode(Stored(self._checksums[message.filter], snapshot, told))
                )
        return records

    def _decode(
        self, topic: str, payload: bytes, arrival: float
    ) -> tuple[list[Command], dict[str, Readings]]:
        self._router.trim(0)
        commands = list(self._router.decode([topic], [payload], [False], arrival))
        filters = self.monitor.filters.items()
        return commands, {name: f.inbox.take()[0] for name, f in filters if f.inbox.entities}

    def _apply(self, active: Filter, message: Message) -> Iterator[Outputs]:
        # Decoded again, so that a message in transit is read by the config that applies it.
        commands, readings = self._decode(message.topic, message.payload, message.arrival)
        for other in self.monitor.filters.values():  # `address` has counted these
            other.inbox.problems, other.inbox.ignored = [], 0
        for command in commands:
            yield active.obey(command, message.arrival)
        if all_of_them := readings.get(message.filter):
            own = [i for i, name in enumerate(all_of_them.entities) if name == message.entity]
            own_readings = Readings([message.entity] * len(own), all_of_them.events[own])
            yield active.update(own_readings, [message.topic] * len(own), message.arrival)

    def _load(self, active: Filter, entity: str, state: State[str, bytes]) -> bytes:
        """Returns the state that was last published."""
        name, engine = active.plan.name, active.engine
        known = engine.entities.rows
        # What is in memory may be behind the store, if the partition has been away.
        if entity in known:
            engine.forget(np.array([known[entity]]))
        elif len(known) >= min(SHOWN_ENTITIES, engine.settings.max_entities):
            active.forget(np.array(list(known.values())[: len(known) // 10 + 1]))
        blob = state.get_bytes("entity")
        stored = decode(blob, type=Stored) if blob else None
        if stored and stored.definition != self._checksums[name]:
            old = decode(state.get_bytes("definition", b""), type=Definition).engine()
            restore(old, old.entities.add(entity), stored.snapshot)
            new = Engine(engine.model, engine.settings)
            carry_over(old, new)
            stored.snapshot = take_snapshot(new, 0, 1)
        if not stored or stored.definition != self._checksums[name]:
            state.set_bytes("definition", self._definitions[name])
        if stored:
            restore(engine, engine.entities.add(entity), stored.snapshot)
        return stored.state if stored else b""


def _check_needs(plan: Plan) -> None:
    settings, longest_hold = plan.settings, max((s.hold for s in plan.model.sensors), default=0)
    for key, is_set, need in (
        ("stale_after", settings.stale_after not in (math.inf, longest_hold), "the timer"),
        ("forget_after", settings.forget_after < math.inf, "the timer"),
        ("homeassistant", plan.destination.homeassistant, "retained MQTT topics"),
        ("publish.min_change", settings.min_change, "a memory of what was published"),
    ):
        if is_set:
            raise UserError(f"needs {need}, which a Kafka worker does not have; remove it", key)


def run_worker(config: Config) -> None:
    with in_file(config.path):
        if not (spec := config.kafka):
            raise UserError("needs a `kafka` section, with `servers`, `input` and `output`")
        worker = Worker(config, spec)
    _serve_in_background(worker, config)
    with in_file(config.path), at("kafka"):
        try:
            _application(worker, spec, config.path.parent).run()
        except ValidationError as error:  # its own text would quote the settings
            wrong = ", ".join(str(each["loc"][0]).replace("_", ".") for each in error.errors())
            raise UserError(
                f"{wrong} has a value that librdkafka does not take", "settings"
            ) from None
        except (KafkaException, QuixException) as error:
            raise UserError(f"the cluster cannot be used: {error}") from None


def _application(worker: Worker, spec: KafkaSpec, folder: Path) -> Application:
    assigned = threading.Event()
    worker.monitor.is_ready = assigned.is_set
    worker.monitor.gauges = [Gauge("broker_connected", "1 while connected.", assigned.is_set)]
    settings = {"bootstrap.servers": ",".join(spec.servers)} | spec.settings
    connection = ConnectionConfig.from_librdkafka_dict(settings, ignore_extras=True)
    tuning = {
        key: value for key, value in settings.items() if key not in connection.as_librdkafka_dict()
    }

    def note_statistics(report: str) -> None:
        group = msgspec.json.decode(report).get("cgrp", {})
        is_member = (group.get("state"), group.get("join_state")) == ("up", "steady")
        (assigned.set if is_member else assigned.clear)()

    app = Application(
        connection,
        consumer_group=spec.group,
        auto_offset_reset="earliest",
        commit_interval=0.5,  # with exactly-once, each of the two stages waits for a commit
        consumer_extra_config=tuning | {"stats_cb": note_statistics, "statistics.interval.ms": 500},
        producer_extra_config=tuning | {"log_level": 3},  # it would warn of consumers' settings
        state_dir=folder / spec.state,
        processing_guarantee="exactly-once" if spec.exactly_once else "at-least-once",
        loglevel=None,
    )
    raw: Any = {"key_serializer": "bytes", "value_serializer": "bytes"}
    raw |= {"key_deserializer": "bytes", "value_deserializer": "bytes"}
    frames = [app.dataframe(app.topic(name, **raw)) for name in spec.input]
    header = spec.topic_header or "topic"
    (
        reduce(lambda first, second: first.concat(second), frames)
        .apply(worker.address, metadata=True, expand=True)
        .group_by(_entity_key, name="entity", **raw)
        .apply(worker.update, stateful=True, expand=True)
        .set_headers(lambda record, *_: [(header, record[0].encode())])
        .to_topic(
            app.topic(spec.output, value_serializer=_Payload()),
            key=lambda record: record[0].encode(),
        )
    )
    return app


class _Payload(Serializer):
    def __call__(self, value: tuple[str, bytes], ctx: Any) -> bytes:
        return value[1]


def _entity_key(value: bytes) -> bytes:
    message = decode(value, type=Message)
    return f"{message.filter}/{message.entity}".encode()


def _serve_in_background(worker: Worker, config: Config) -> None:
    started: Future[None] = Future()

    async def main() -> None:
        try:
            async with serve(worker.monitor, config.http, config.http_hosts, worker.lock):
                started.set_result(None)
                await asyncio.Event().wait()
        except UserError as error:
            started.set_exception(error)

    threading.Thread(target=asyncio.run, args=[main()], daemon=True).start()
    started.result()
