"""`streamfilter record`"""

import asyncio
import logging
from argparse import Namespace
from contextlib import closing, suppress

import aiomqtt

from streamfilter.clock import WallClock
from streamfilter.config import Config, load_config
from streamfilter.data.recording import Recording
from streamfilter.durations import SECOND, parse_duration
from streamfilter.engine.engine import Engine
from streamfilter.errors import at
from streamfilter.logs import Throttled
from streamfilter.messages.filter import Outputs
from streamfilter.messages.pipeline import Pipeline, warm_up
from streamfilter.messages.plan import Plan
from streamfilter.messages.router import Messages
from streamfilter.mqtt.broker import Broker
from streamfilter.mqtt.one_off import Unreachable, one_off_client, run_until_stopped
from streamfilter.mqtt.subscriptions import merged

log = logging.getLogger(__name__)


def main(options: Namespace) -> None:
    config = load_config(options.config)
    plan = config.plan(options.filter)
    with at("--duration"):
        seconds = parse_duration(options.duration) / SECOND if options.duration else None
    with closing(Recording(options.output, plan.model)) as recording:
        recorder = Recorder(config, plan, recording)
        run_until_stopped(recorder.run(config.broker, seconds))
        recorder.finish()
    log.info("added %d rows to %s", recording.rows, options.output)


class Recorder:
    """Writes the events that the daemon would apply, by running its pipeline on them."""

    def __init__(self, config: Config, plan: Plan, recording: Recording) -> None:
        needed, self._name = {plan.name}, plan.name
        for other in reversed(config.plans.values()):
            if other.name in needed:
                needed |= {source.upstream.filter for source in other.inputs if source.upstream}
                warm_up(other)
        self._recording, self._clock, self._warn = recording, WallClock(), Throttled(log)
        self._pipeline = Pipeline(self._write)
        plans = [other for other in config.plans.values() if other.name in needed]
        self._pipeline.load((other, Engine(other.model, other.settings)) for other in plans)

    async def run(self, broker: Broker, seconds: float | None) -> None:
        pipeline, has_connected = self._pipeline, False
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while True:
                    try:
                        async with one_off_client(broker) as client:
                            for subscription in merged(pipeline.router.subscriptions, widen=True):
                                await client.subscribe(subscription, qos=1)
                            log.info("recording from %s; stop with Ctrl-C", broker)
                            has_connected = True
                            pipeline.catch_up(self._now())
                            async for message in client.messages:
                                self._take(message)
                    except Unreachable as error:
                        if not has_connected:
                            raise
                        # It has no session, and a dead connection takes a while to show.
                        pipeline.lose_hearing(self._now() - 2 * broker.keepalive * SECOND)
                        pipeline.reconnect(self._now(), has_backlog=False)
                        self._warn("broker", "%s; readings are being missed", error)
                        await asyncio.sleep(1)

    def finish(self) -> None:
        """Filters that feed this one may have changed in the silence since the last message."""
        self._pipeline.receive(Messages([], [], [], []), self._now())

    def _now(self) -> float:
        now, step = self._clock.read()
        if step:
            self._pipeline.step_clock(step, now)
        return now

    def _take(self, message: aiomqtt.Message) -> None:
        messages = Messages(
            [message.topic.value], [message.payload], [message.retain], [message.qos]
        )
        self._pipeline.receive(messages, self._now())
        for active in self._pipeline.filters.values():
            for reason, topic, detail in active.take_problems():
                self._warn(reason, "rejected a message on %r (%s): %s", topic, reason, detail)

    def _write(self, outputs: Outputs) -> None:
        if outputs.updates and outputs.is_applied and outputs.destination.filter == self._name:
            self._recording.add(outputs.updates)
