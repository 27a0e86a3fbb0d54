"""`streamfilter record`"""

import asyncio
import logging
import math
from argparse import Namespace
from contextlib import closing, suppress
from pathlib import Path

import aiomqtt

from streamfilter.clock import now
from streamfilter.config import load_config
from streamfilter.data.recording import Recording
from streamfilter.durations import SECOND, parse_duration
from streamfilter.engine import events
from streamfilter.engine.engine import Engine
from streamfilter.errors import at, in_file
from streamfilter.logs import Throttled
from streamfilter.messages.decoding.reader import Inbox
from streamfilter.messages.filter import warm_up
from streamfilter.messages.plan import Plan
from streamfilter.messages.router import Router
from streamfilter.mqtt.broker import Broker
from streamfilter.mqtt.one_off import Unreachable, one_off_client, run_until_stopped

log = logging.getLogger(__name__)


def main(options: Namespace) -> None:
    config = load_config(options.config)
    plan = config.plan(options.filter)
    with at("--duration"):
        seconds = parse_duration(options.duration) / SECOND if options.duration else None
    with in_file(options.output):
        recording = Recording(options.output, list(plan.model.channels))
    with closing(recording):
        recorder = Recorder(plan, recording, options.output)
        run_until_stopped(recorder.run(config.broker, seconds))
    log.info("added %d rows to %s", recorder.rows, options.output)


class Recorder:
    """Writes the readings that the daemon would apply, by running its engine on them."""

    def __init__(self, plan: Plan, recording: Recording, path: Path) -> None:
        warm_up(plan)
        self.rows = 0
        self._recording, self._path = recording, path
        self._engine, self._inbox = Engine(plan.model, plan.settings), Inbox(plan.model.width)
        self._router = Router([(plan, self._inbox)])
        self._warn = Throttled(log)

    async def run(self, broker: Broker, seconds: float | None) -> None:
        has_connected = False
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while True:
                    try:
                        async with one_off_client(broker) as client:
                            for subscription in self._router.subscriptions:
                                await client.subscribe(subscription, qos=1)
                            log.info("recording from %s; stop with Ctrl-C", broker)
                            has_connected = True
                            async for message in client.messages:
                                self._take(message)
                    except Unreachable as error:
                        if not has_connected:
                            raise
                        self._warn("broker", "%s; readings are being missed", error)
                        await asyncio.sleep(1)

    def _take(self, message: aiomqtt.Message) -> None:
        arrival, inbox = now(), self._inbox
        for _ in self._router.decode(
            [message.topic.value], [message.payload], [message.retain], arrival
        ):
            pass  # commands are for the daemon
        self._router.trim(len(self._engine.entities))
        readings, _ = inbox.take()
        updates = self._engine.apply(readings, arrival)
        for entity, event, outcome, report in zip(*readings, *updates[2:], strict=True):
            if outcome >= events.LATE:
                inbox.problems.append(
                    (events.OUTCOMES[outcome], message.topic.value, "not recorded")
                )
            if outcome != events.APPLIED or event[events.KIND] == events.ONLINE:
                continue
            row, is_offline = event[events.VALUES :], event[events.KIND] == events.OFFLINE
            values = {
                name: None if is_offline else channel.show(row)
                for name, channel in self._engine.model.channels.items()
                if row[channel.column] != events.ABSENT
            }
            stamp = report[events.TIME] if math.isnan(event[events.STAMP]) else event[events.STAMP]
            with in_file(self._path):
                self._recording.add(stamp, entity, values)
            self.rows += 1
        while inbox.problems:
            reason, topic, detail = inbox.problems.pop()
            self._warn(reason, "rejected a message on %r (%s): %s", topic, reason, detail)
