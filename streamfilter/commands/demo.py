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
from dataclasses import replace
from pathlib import Path

from streamfilter.commands.init import EXAMPLES
from streamfilter.commands.simulate import simulate
from streamfilter.config import Config, load_config, parse_address
from streamfilter.daemon.daemon import run_daemon
from streamfilter.errors import UserError, at, missing_extra
from streamfilter.mqtt.broker import Broker
from streamfilter.mqtt.one_off import one_off_client

try:
    import amqtt.broker
except ImportError:
    raise missing_extra("demo") from None

HOST = "127.0.0.1"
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
        asyncio.run(_demo(config))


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
