"""`streamfilter simulate`"""

import asyncio
import itertools
import logging
import time
from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterator

import aiomqtt
import numpy as np

from streamfilter.clock import now
from streamfilter.config import Config, load_config
from streamfilter.durations import SECOND, parse_duration
from streamfilter.errors import at
from streamfilter.messages.decoding.compose import compose
from streamfilter.messages.plan import Plan
from streamfilter.mqtt.one_off import one_off_client, run_until_stopped
from streamfilter.offline.simulation import Simulation

log = logging.getLogger(__name__)


def main(options: Namespace) -> None:
    config = load_config(options.config)
    with at("--interval"):
        interval = parse_duration(options.interval, allow_zero=True) if options.interval else None
    entities = [f"sim-{number + 1}" for number in range(options.entities)]
    log.info("publishing readings of %d entities to %s", len(entities), config.broker)
    run_until_stopped(simulate(config, entities, interval, options.steps, options.seed))


async def simulate(
    config: Config,
    entities: list[str],
    interval: float | None = None,
    steps: int | None = None,
    seed: int | None = None,
) -> None:
    async def play(client: aiomqtt.Client, plan: Plan, random: np.random.Generator) -> None:
        pause = (plan.model.step or SECOND) if interval is None else interval
        began = time.monotonic()
        # Played faster than life, the steps are stamped as the ones that led up to now.
        gain = max(plan.model.step - pause, 0) / SECOND if steps else 0
        backdating = (gain * (left - 1) for left in itertools.count(steps or 0, -1))
        rounds = rounds_of(plan, entities, random, backdating)
        for step, messages in enumerate(itertools.islice(rounds, steps)):
            await asyncio.sleep(began + step * pause / SECOND - time.monotonic())
            for topic, payload in messages:
                await client.publish(topic, payload, qos=1)

    async with one_off_client(config.broker) as client:
        randoms = np.random.default_rng(seed).spawn(len(config.plans))
        await asyncio.gather(*map(play, itertools.repeat(client), config.plans.values(), randoms))


def rounds_of(
    plan: Plan, entities: list[str], random: np.random.Generator, backdating: Iterator[float]
) -> Iterator[Iterator[tuple[str, bytes]]]:
    """Each step's messages. They are stamped as they are taken."""
    model, feeds = plan.model, defaultdict(list)
    for source in plan.inputs:
        if source.upstream or source.is_gateway:
            continue
        for entity in source.template if len(source.template) == 1 else entities:
            feeds[entity].append(source)
    simulation, began = Simulation(model, len(feeds), random), now()

    def messages(rows: np.ndarray, is_first: bool, ago: float) -> Iterator[tuple[str, bytes]]:
        for (entity, sources), row in zip(feeds.items(), rows, strict=True):
            values = {name: channel.show(row) for name, channel in model.channels.items()}
            for source in sources:
                if is_first or not source.is_availability:
                    yield from compose(source, entity, values, time.time() - ago)

    for step, ago in enumerate(backdating if feeds else ()):
        yield messages(simulation.step(began + step * (model.step or SECOND))[1], step == 0, ago)
