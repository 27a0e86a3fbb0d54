"""The daemon: messages in, beliefs out, and nothing acknowledged before it is on disk."""

import asyncio
import gc
import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import closing
from functools import wraps
from typing import ParamSpec

from streamfilter.clock import LEAST_STEP, WallClock, now, uptime
from streamfilter.config import Config, load_config
from streamfilter.daemon.own_status import OwnStatus
from streamfilter.daemon.pace import REST
from streamfilter.daemon.saver import Saver
from streamfilter.daemon.timer import Timer
from streamfilter.daemon.writer import Writer
from streamfilter.durations import SECOND, format_duration
from streamfilter.engine.gaps import Trust
from streamfilter.errors import UserError
from streamfilter.messages.filter import Outputs
from streamfilter.messages.pipeline import Pipeline, warm_up
from streamfilter.messages.publishing.destination import marker_topic, status_topic
from streamfilter.messages.router import Messages
from streamfilter.mqtt.connector import Connector
from streamfilter.mqtt.hearing import Hearing
from streamfilter.mqtt.link import Batch, Login
from streamfilter.mqtt.session import Session
from streamfilter.store.store import Store
from streamfilter.web.monitor import Gauge, Monitor
from streamfilter.web.server import serve

log = logging.getLogger(__name__)

HEARTBEAT = 60.0  # seconds between notes that all is still being heard, where there are holds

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


def _compile(config: Config) -> None:
    notice = threading.Timer(1.5, log.info, ["compiling, which is done once and takes a while"])
    notice.start()
    for plan in config.plans.values():
        warm_up(plan)
    notice.cancel()


class Daemon:
    def __init__(self, config: Config, store: Store) -> None:
        self.config, self.store = config, store
        self.stopping, self.must_reload = asyncio.Event(), asyncio.Event()
        self._clock = WallClock()
        self._reloaded: Config | None = None
        self.pipeline = Pipeline(self._publish, store.early)
        self.pipeline.births = store.births
        self.monitor = Monitor(self.pipeline, self.now, config.metric_entities)
        self._writer = Writer(store.database, self.monitor.commits, self.stopping)
        client_id, prefix = config.broker.client_id or store.client_id, config.prefix
        login = Login(client_id, status_topic(prefix), marker_topic(prefix))
        hearing = Hearing(self, login.marker_topic)
        self.session = Session(store.deliveries, store.uncleared, hearing, self._wake)
        self.connector = Connector(config.broker, login, self.session, store.subscriptions)
        self._saver = Saver(store, self._writer, self.pipeline, self.connector, self.now)
        self._own_status = OwnStatus(self.connector)
        _compile(config)
        self._adopt(config, store.heard_until)
        started, _ = self._clock.read()
        if (behind := store.heard_until - started) > LEAST_STEP:
            log.warning("the clock is %s behind where it stood before", format_duration(behind))
        self.pipeline.resume(store.heard_until, started, booted=started - uptime() * SECOND)
        self._offer_gauges()

    def now(self) -> float:
        """The one way to the time, so that entities have followed any step of the clock first."""
        moment, step = self._clock.read()
        if step:
            self._step_clock(step, moment)
        return moment

    @_or_exit
    def _step_clock(self, step: float, moment: float) -> None:
        way = "forward" if step > 0 else "back"
        log.warning(
            "the clock was set %s by %s; no time has passed", way, format_duration(abs(step))
        )
        self.pipeline.step_clock(step, moment)
        self._saver.note_hearing(is_broken=True)

    @_or_exit
    def on_messages(self, batch: Batch) -> None:
        """Decode, update and publish. The saver follows."""
        topics, status = batch.topics, self.connector.login.will_topic
        self.pipeline.receive(
            Messages(topics, batch.payloads, batch.retained, batch.ids), self.now()
        )
        while self.store.births.requests:
            topic, payload = self.store.births.requests.pop()
            self.session.publish([topic], [payload], 0, False)
        if status in topics and (status, b"offline", False) in zip(*batch[:3], strict=True):
            self._say_online_again()
        self.session.flush()
        self.monitor.note_batch(len(topics), time.perf_counter() - batch.read_at)
        os.sched_yield()  # a broker on this processor passes the output on before we commit
        self._saver.note_messages(len(topics))

    def _say_online_again(self) -> None:
        """Another daemon with this prefix has stopped, and must not speak for this one."""
        if self.session.hearing.caught_up_at:
            self.session.retain(self.connector.login.will_topic, b"online")

    @_or_exit
    def on_deaf(self, seconds_ago: float) -> None:
        if not self.stopping.is_set():  # the next start will see to it
            self.pipeline.lose_hearing(self.now() - round(seconds_ago * SECOND))
            self._saver.note_hearing(is_broken=True)

    def on_reconnected(self, *, has_backlog: bool) -> bool:
        _or_exit(self.pipeline.reconnect)(self.now(), has_backlog=has_backlog)
        return has_backlog or any(f.engine.entities for f in self.pipeline.filters.values())

    @_or_exit
    def on_caught_up(self, trust: Trust) -> None:
        self._saver.history.note_outage(self.pipeline.deaf_since, self.now())
        self.pipeline.catch_up(self.now(), trust)
        self._saver.note_hearing()

    def _publish(self, outputs: Outputs) -> None:
        session, destination = self.session, outputs.destination
        session.publish(outputs.belief_topics, outputs.beliefs, destination.qos, destination.retain)
        for topic, payload in outputs.retained:
            if session.link or not payload:  # every state is published again on connecting
                session.retain(topic, payload)
        self._saver.note_outputs(outputs)

    def _wake(self) -> None:
        self._saver.pace.wake()

    async def _beat(self) -> None:
        while True:
            await asyncio.sleep(HEARTBEAT)
            if any(f.plan.model.step and f.engine.entities for f in self.pipeline.filters.values()):
                self._saver.note_hearing()
            self._wake()  # history may have grown old
            self.monitor.log_troubles()

    def _adopt(self, config: Config, heard_until: float) -> None:
        engines, obsolete = self.store.adopt(config.plans, heard_until)
        self.pipeline.load((plan, engines[name]) for name, plan in config.plans.items())
        for name, active in self.pipeline.filters.items():
            active.former_states = self.store.entries[name].former_states
        self._saver.history.adopt(config.history, engines, now())
        self.monitor.store = config.store if config.history else None
        self.monitor.metric_entities = config.metric_entities
        self._own_status.topic = max(plan.destination.status for plan in config.plans.values())
        router, marker = self.pipeline.router, self.connector.login.marker_topic
        self.connector.want([*router.subscriptions, marker], {*router.optional, marker})
        for topic in obsolete:
            self.session.outbox.retain(topic, b"")
        self._wake()

    async def _reload_when_asked(self) -> None:
        while True:
            await self.must_reload.wait()
            self.must_reload.clear()
            try:  # in a thread, for a model's first rule may have to be compiled
                config = await asyncio.to_thread(self._load_again)
            except Exception as error:
                problem = "not reloaded, and the old config is still running: %s"
                log.error(problem, error, exc_info=not isinstance(error, UserError))
            else:
                self._reloaded = config
                self._wake()

    def _load_again(self) -> Config:
        config = load_config(self.config.path)
        for key in ("broker", "http", "http_hosts", "store", "prefix"):
            if getattr(config, key) != getattr(self.config, key):
                raise UserError("changing it needs a restart", key)
        _compile(config)
        return config

    @_or_exit
    def _adopt_reloaded(self) -> None:
        config, self._reloaded = self._reloaded, None
        if config:
            self._adopt(config, self._saver.heard_until())
            log.info("reloaded %s", config.path)

    def _offer_gauges(self) -> None:
        session, connector = self.session, self.connector
        self.monitor.is_ready = lambda: connector.ready and not self._writer.is_failing
        self.monitor.broker = lambda: {
            "url": str(self.config.broker),
            "connected": bool(session.link),
        }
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
            Gauge("store_failing", "1 while commits fail.", lambda: self._writer.is_failing),
        ]

    async def run(self) -> None:
        """Until `stopping` is set."""
        await self._saver.save_and_acknowledge(at_once=True)
        with self._writer.thread:
            async with serve(self.monitor, self.config.http, self.config.http_hosts):
                gc.freeze()  # what exists by now lasts, and need not be searched for cycles
                gc.set_threshold(50_000)  # more than a batch makes, and then frees without help
                gc.enable()
                try:
                    await self._work()
                except* UserError as errors:
                    raise errors.exceptions[0] from None

    async def _work(self) -> None:
        timer = Timer(self.pipeline, self.session, self.now, self._wake)
        async with asyncio.TaskGroup() as group:
            work = (self.connector.run(), timer.run(), self._beat(), self._own_status.run())
            chores = list(map(group.create_task, (*work, self._reload_when_asked())))
            group.create_task(self.stopping.wait()).add_done_callback(lambda _: self._wake())
            while not self.stopping.is_set():
                await self._saver.pace.wait()
                if self._reloaded:  # it may read the store, which must then hold everything
                    await self._saver.save_and_acknowledge(at_once=True)
                    self._adopt_reloaded()
                    await asyncio.sleep(REST)  # for the messages that came meanwhile
                await self._saver.save_and_acknowledge()
            log.info("stopping")
            self.session.accepting = self.connector.ready = False
            for chore in chores:
                chore.cancel()
        self._saver.note_hearing()
        await self._saver.save_and_acknowledge(at_once=True)
        await self.connector.close()
        await self._saver.save_and_acknowledge(at_once=True)


async def run_daemon(config: Config) -> None:
    # The store's thread needs the interpreter for a moment between each two SQLite calls.
    sys.setswitchinterval(0.001)
    gc.disable()  # starting up leaves next to no garbage
    store = Store(config.store)
    with closing(store.database):
        daemon, loop = Daemon(config, store), asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGHUP, daemon.must_reload.set)
        for stop in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(stop, daemon.stopping.set)
        await daemon.run()
