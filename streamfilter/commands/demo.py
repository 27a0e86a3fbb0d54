"""`streamfilter demo`"""

import asyncio
import json
import logging
import shlex
import socket
import sys
import tempfile
import time
from argparse import Namespace
from contextlib import closing
from dataclasses import replace
from itertools import repeat
from pathlib import Path

import numpy as np

from streamfilter.clock import now
from streamfilter.commands.init import EXAMPLES
from streamfilter.commands.simulate import rounds_of, simulate
from streamfilter.config import Config, load_config, parse_address
from streamfilter.daemon.daemon import run_daemon
from streamfilter.durations import HOUR
from streamfilter.errors import UserError, at, missing_extra
from streamfilter.history.keeper import Keeper
from streamfilter.messages.pipeline import Pipeline
from streamfilter.messages.router import Messages
from streamfilter.mqtt.broker import Broker
from streamfilter.mqtt.one_off import one_off_client
from streamfilter.store.store import Store

try:
    import amqtt.broker
except ImportError:
    raise missing_extra("demo") from None

HOST = "127.0.0.1"
PAST = HOUR
ROOMS = ["kitchen", "office", "lounge", "bedroom"]


def main(options: Namespace) -> None:
    logging.getLogger("streamfilter").setLevel(logging.WARNING)
    for noisy in ("amqtt", "transitions"):
        logging.getLogger(noisy).setLevel(logging.CRITICAL)
    with at("--http"):
        host, http_port = parse_address(options.http) if options.http else (HOST, _free(9464))
    if not (port := _free(options.port)):
        raise UserError(f"{options.port} cannot be used; leave the option out", "--port")
    print("Starting. The first run compiles the filter, which takes a little while.", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        config = replace(
            load_config(EXAMPLES / "demo.yaml"),
            broker=Broker("mqtt", HOST, port, protocol="3.1.1"),
            http=(host, http_port or _free(0)),
            store=Path(folder) / "demo.db",
        )
        _invent_a_past(config)
        asyncio.run(_demo(config))


def _invent_a_past(config: Config) -> None:
    """So that the page has something to show at once."""
    store, ended = Store(config.store), now()
    with closing(store.database):
        engines, _ = store.adopt(config.plans, 0)
        keeper = Keeper(store.database.kept_in_history)
        keeper.adopt(config.history, engines, ended)
        pipeline = Pipeline(keeper.note)
        pipeline.load((plan, engines[name]) for name, plan in config.plans.items())
        for plan in config.plans.values():
            rounds = rounds_of(plan, ROOMS, np.random.default_rng(), repeat(0.0))
            for moment, messages in zip(
                np.arange(ended - PAST, ended, plan.model.step), rounds, strict=False
            ):
                topics, payloads = map(list, zip(*messages, strict=True))
                flags = [False] * len(topics)
                pipeline.receive(Messages(topics, payloads, flags, flags), float(moment))
        writes = store.changes({}) + store.hearing([], ended, has_changes=True, exact=True)
        store.database.write([*writes, *keeper.added(ended), *keeper.chores(ended)])


def _free(port: int) -> int:
    """The port, or any free one for 0; 0 if it cannot be had."""
    try:
        with socket.create_server((HOST, port)) as probe:
            return int(probe.getsockname()[1])
    except (OSError, OverflowError):
        return 0


async def _demo(config: Config) -> None:
    broker = amqtt.broker.Broker(
        {
            "listeners": {"default": {"type": "tcp", "bind": f"{HOST}:{config.broker.port}"}},
            "plugins": {
                "amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}
            },
        }
    )
    await broker.start()
    chores = [asyncio.create_task(_narrate(config)), asyncio.create_task(simulate(config, ROOMS))]
    try:
        await run_daemon(config)
    finally:
        for chore in chores:
            chore.cancel()
        await asyncio.wait(chores)
        await broker.shutdown()


async def _narrate(config: Config) -> None:
    port, topic, reading = config.broker.port, "home/hall", shlex.quote('{"motion": true}')
    command = shlex.join([sys.executable, "-m", "streamfilter"])
    shown: dict[str, tuple[str, int]] = {}
    async with one_off_client(config.broker) as client:
        await client.subscribe("streamfilter/rooms/+/belief")
        print(
            f"\nFour rooms have noisy motion and sound sensors. Ctrl-C stops the demo.\n\n"
            f"The live page:  http://{config.http[0]}:{config.http[1]}/\n"
            f"Send a reading: {command} send --broker {config.broker} {topic} {reading}\n"
            f"            or: mosquitto_pub -h {HOST} -p {port} -t {topic} -m {reading}\n",
            flush=True,
        )
        async for message in client.messages:
            if not message.topic.value.endswith("/belief"):  # amqtt sends others unasked
                continue
            update = json.loads(message.payload)
            room, state, chance = update["entity"], update["state"], update["belief"]["occupied"]
            if shown.get(room) != (state, round(chance * 4)):
                shown[room] = state, round(chance * 4)
                bar = ("█" * round(chance * 20)).ljust(20, "·")
                name = room if room.isprintable() else repr(room)
                print(
                    f"{time.strftime('%H:%M:%S')}  {name:<8} {bar} {chance:4.0%}  {state}",
                    flush=True,
                )
