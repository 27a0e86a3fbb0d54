"""The daemon: messages in, beliefs out, and nothing acknowledged before it is on disk."""

import asyncio
import gc
import logging
import os
import signal
import sqlite3
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import wraps
from typing import ParamSpec

from streamfilter.clock import now
from streamfilter.config import Config, load_config
from streamfilter.durations import SECOND
from streamfilter.errors import UserError, in_file
from streamfilter.messages.filter import Filter, Outputs, warm_up
from streamfilter.messages.publishing.destination import status_topic
from streamfilter.messages.router import Router
from streamfilter.mqtt.connector import Connector
from streamfilter.mqtt.link import Batch, Login
from streamfilter.mqtt.session import Session
from streamfilter.store.database import Statement
from streamfilter.store.store import Store
from streamfilter.web.monitor import Gauge, Monitor
from streamfilter.web.server import serve

log = logging.getLogger(__name__)

TICK = 0.1
SLICE = 0.005  # the seconds of timer work between chances to read
MAX_UNCOMMITTED = 100_000  # messages, counting each batch as at least 10; then reading stops
BACKLOG_GRACE = 600.0  # seconds
FORGOTTEN_A_TICK = 2000

P = ParamSpec("P")


def _or_exit(change: Callable[P, None]) -> Callable[P, None]:
    """A change that fails half-way must not be committed, and the last commit is always safe."""

    @wraps(change)
    def guarded(*arguments: P.args, **keywords: P.kwargs) -> None:
        try:
            change(*arguments, **keywords)
        except Exception:
            log.exception("stopping at once; nothing that was acknowledged is lost")
            os._exit(1)

    return guarded


class Daemon:
    def __init__(self, config: Config, store: Store) -> None:
        self.config, self.store = config, store
        self.monitor = Monitor(config.metric_entities)
        self.stopping = asyncio.Event()
        self._dirty = asyncio.Event()
        self._writer = ThreadPoolExecutor(1, "store")
        self._uncommitted = 0
        self._disk_failing = False
        self.session = Session(store.records, store.uncleared, self.process, self._dirty.set)
        login = Login(
            config.broker.client_id or store.database.client_id, status_topic(config.prefix)
        )
        self.connector = Connector(
            config.broker, login, self.session, store.subscriptions, self._tell_again
        )
        self._adopt(config)
        self._offer_gauges()

    @_or_exit
    def process(self, batch: Batch) -> None:
        """Decode, update, publish; then commit and, only after that, acknowledge."""
        arrival = now()
        for command in self.router.decode(batch.topics, batch.payloads, batch.retained, arrival):
            self._update_and_publish(arrival)
            active = self.monitor.filters[command.filter]
            self._publish(active, active.obey(command, arrival))
        self._update_and_publish(arrival)
        self.session.flush()
        self.monitor.note_batch(len(batch.topics), time.perf_counter() - batch.read_at)
        os.sched_yield()  # a broker on this processor passes the output on before we commit
        self._uncommitted += max(len(batch.topics), 10)
        self.session.pause(self._uncommitted > MAX_UNCOMMITTED)
        self._dirty.set()  # wakes _commit_and_acknowledge

    def _update_and_publish(self, arrival: float) -> None:
        for active in self.monitor.filters.values():
            if active.inbox.entities:
                self._publish(active, active.update(*active.inbox.take(), arrival))

    def _publish(self, active: Filter, outputs: Outputs) -> None:
        destination, retain = active.destination, self.session.retain
        self.session.publish(
            outputs.belief_topics, outputs.beliefs, destination.qos, destination.retain
        )
        for topic, payload in outputs.retained:
            if self.session.link or not payload:  # every state is told again on connecting
                retain(topic, payload)

    async def _commit_and_acknowledge(self, *, fold: bool = False) -> None:
        """One commit takes all that arrived during the last, so nothing waits to fill a group."""
        self._dirty.clear()
        receipt, count = self.session.receipt(), self._uncommitted
        if statements := self.store.collect(receipt, self.connector.subscribed, fold=fold):
            await self._write(statements)
        self.session.acknowledge(receipt)
        self._uncommitted -= count
        self.session.pause(self._uncommitted > MAX_UNCOMMITTED)

    async def _write(self, statements: list[Statement]) -> None:
        loop, database = asyncio.get_running_loop(), self.store.database
        while True:
            began = time.perf_counter()
            try:
                await loop.run_in_executor(self._writer, database.write, statements)
                break
            except sqlite3.Error as error:
                problem = f"cannot be written ({error}), so nothing is being acknowledged"
                if self.stopping.is_set():
                    with in_file(database.path):
                        raise UserError(problem) from None
                if not self._disk_failing:
                    log.error("%s %s; will keep trying", database.path, problem)
                self._disk_failing = True
                await asyncio.sleep(1)
        self.monitor.commits.add(time.perf_counter() - began)
        if self._disk_failing:
            log.info("%s can be written again", database.path)
            self._disk_failing = False

    def _tell_again(self) -> None:
        for active in self.monitor.filters.values():
            active.watch.tell_again()

    async def _keep_time(self) -> None:
        while True:
            await asyncio.sleep(TICK)
            for active in list(self.monitor.filters.values()):
                await self._tick(active)
            self.router.trim(sum(len(f.engine.entities) for f in self.monitor.filters.values()))

    async def _tick(self, active: Filter) -> None:
        """Look at the entities that are due, in slices short enough not to delay messages."""
        self._forget_expired(active)
        rows, size = active.watch.due(now()), 8
        while len(rows) and self.monitor.filters.get(active.plan.name) is active:
            if self.session.is_backed_up:
                await asyncio.sleep(0.01)
                continue
            began = time.perf_counter()
            self._publish(active, active.tick(rows[:size], now()))
            self.session.flush()
            rows = rows[size:]
            size = max(1, min(2 * size, int(size * SLICE / (time.perf_counter() - began))))
            await asyncio.sleep(0)
        self.session.flush()

    def _forget_expired(self, active: Filter) -> None:
        # After an outage, an entity that seems quiet may have readings waiting at the broker.
        grace = min(active.plan.settings.forget_after / SECOND, BACKLOG_GRACE)
        if self.connector.seconds_ready >= grace and not self.session.is_backed_up:
            expired = active.engine.expired(now())[:FORGOTTEN_A_TICK]
            if len(expired):
                self._publish(active, active.forget(expired))
                self._dirty.set()

    def _adopt(self, config: Config) -> None:
        engines, obsolete = self.store.adopt(config.plans)
        for plan in config.plans.values():
            warm_up(plan)
        self.monitor.show([Filter(plan, engines[name]) for name, plan in config.plans.items()])
        self.monitor.metric_entities = config.metric_entities
        self.router = Router((f.plan, f.inbox) for f in self.monitor.filters.values())
        self.connector.want(self.router.subscriptions, self.router.optional)
        for topic in obsolete:
            self.session.outbox.retain(topic, b"")
        self._dirty.set()

    @_or_exit
    def reload(self) -> None:
        try:
            config = load_config(self.config.path)
            for key in ("broker", "http", "http_hosts", "store", "prefix"):
                if getattr(config, key) != getattr(self.config, key):
                    raise UserError("changing it needs a restart", key)
        except Exception as error:
            problem = "not reloaded, and the old config is still running: %s"
            log.error(problem, error, exc_info=not isinstance(error, UserError))
            return
        self._adopt(config)
        log.info("reloaded %s", config.path)

    def _offer_gauges(self) -> None:
        session, connector = self.session, self.connector
        self.monitor.is_ready = lambda: connector.ready and not self._disk_failing
        self.monitor.gauges = [
            Gauge("broker_connected", "1 while connected.", lambda: session.link is not None),
            Gauge(
                "reconnects_total",
                "Connections after the first.",
                lambda: max(connector.connections - 1, 0),
            ),
            Gauge(
                "backlog_messages", "Messages not yet acknowledged.", lambda: session.unacknowledged
            ),
            Gauge(
                "outbox_messages", "QoS 1 output not yet confirmed.", lambda: len(session.outbox)
            ),
            Gauge(
                "outputs_dropped_total",
                "Output that the broker would not take.",
                lambda: session.dropped,
            ),
            Gauge("store_bytes", "The store's size on disk.", self.store.database.size),
            Gauge("store_failing", "1 while commits fail.", lambda: self._disk_failing),
        ]

    async def run(self) -> None:
        """Until `stopping` is set."""
        await self._commit_and_acknowledge()
        with self._writer:
            async with serve(self.monitor, self.config.http, self.config.http_hosts):
                gc.freeze()  # what exists by now lasts, and need not be searched for cycles
                gc.enable()
                try:
                    await self._work()
                except* UserError as errors:
                    raise errors.exceptions[0] from None

    async def _work(self) -> None:
        async with asyncio.TaskGroup() as group:
            chores = [group.create_task(self.connector.run()), group.create_task(self._keep_time())]
            group.create_task(self.stopping.wait()).add_done_callback(lambda _: self._dirty.set())
            while not self.stopping.is_set():
                await self._dirty.wait()
                await self._commit_and_acknowledge()
            log.info("stopping")
            self.session.accepting = self.connector.ready = False
            for chore in chores:
                chore.cancel()
        await self._commit_and_acknowledge()
        await self.connector.close()
        await self._commit_and_acknowledge(fold=True)


async def run_daemon(config: Config) -> None:
    # The store's thread needs the interpreter for a moment between each two SQLite calls.
    sys.setswitchinterval(0.001)
    gc.disable()  # starting up leaves next to no garbage
    store = Store(config.store)
    with closing(store.database):
        daemon, loop = Daemon(config, store), asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGHUP, daemon.reload)
        for stop in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(stop, daemon.stopping.set)
        await daemon.run()
