"""The Quix Streams application around a worker."""

import asyncio
import threading
from concurrent.futures import Future
from functools import reduce
from pathlib import Path
from typing import Any

import msgspec
from confluent_kafka import KafkaException
from pydantic import ValidationError
from quixstreams import Application
from quixstreams.exceptions import QuixException
from quixstreams.kafka import ConnectionConfig
from quixstreams.models.topics import TopicAdmin
from quixstreams.sinks import BaseSink

from streamfilter.config import Config, KafkaSpec
from streamfilter.errors import UserError, at, in_file
from streamfilter.kafka.topics import GROUPING, Topics
from streamfilter.kafka.worker import Worker, entity_key
from streamfilter.web.monitor import Gauge
from streamfilter.web.server import serve

BATCH = 2000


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

    for_producers = tuning | {"log_level": 3}  # they would warn of consumers' settings
    app = Application(
        connection,
        consumer_group=spec.group,
        auto_offset_reset="earliest",
        commit_interval=0.5,  # with exactly-once, each of the two stages waits for a commit
        consumer_poll_timeout=0.1,  # or else a quiet input would put off the commit
        consumer_extra_config=tuning | {"stats_cb": note_statistics, "statistics.interval.ms": 500},
        producer_extra_config=for_producers,
        topic_manager=Topics(TopicAdmin(connection, extra_config=for_producers), spec),
        state_dir=folder / spec.state,
        processing_guarantee="exactly-once" if spec.exactly_once else "at-least-once",
        loglevel=None,
    )
    raw: Any = {"key_serializer": "bytes", "value_serializer": "bytes"}
    raw |= {"key_deserializer": "bytes", "value_deserializer": "bytes"}
    frames = [app.dataframe(app.topic(name, **raw)) for name in spec.input]
    grouped = (
        reduce(lambda first, second: first.concat(second), frames)
        .apply(worker.address, metadata=True, expand=True)
        .group_by(entity_key, name=GROUPING, **raw)
        .apply(lambda value, state: (value, state), stateful=True)
    )
    grouped.sink(_Batches(worker, grouped.processing_context.producer, app.topic(spec.output).name))
    return app


class _Batches(BaseSink):
    """Quix flushes its sinks first in a checkpoint, so all that this does is in the transaction."""

    def __init__(self, worker: Worker, producer: Any, output: str) -> None:
        super().__init__()
        self._worker, self._producer, self._output = worker, producer, output
        self._waiting: list[Any] = []

    def add(self, value: Any, *_: Any, **__: Any) -> None:
        self._waiting.append(value)
        if len(self._waiting) >= BATCH:
            self.flush()

    def flush(self) -> None:
        batch, self._waiting = self._waiting, []
        header = self._worker.spec.topic_header or "topic"
        for topic, payload in self._worker.update(batch) if batch else ():
            key = topic.encode()
            self._producer.produce(self._output, payload, key, [(header, key)])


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
