"""`streamfilter send`"""

import asyncio
import os
from argparse import Namespace
from pathlib import Path

from streamfilter.config import load_config
from streamfilter.errors import UserError, at
from streamfilter.mqtt.broker import Broker, BrokerSpec, read_broker
from streamfilter.mqtt.one_off import one_off_client


def main(options: Namespace) -> None:
    if not options.topic or set(options.topic) & set("+#"):
        raise UserError("a topic to publish on cannot be empty, or hold + or #")
    if options.broker.endswith((".yaml", ".yml")):
        broker = load_config(Path(options.broker)).broker
    else:
        with at("--broker"):
            broker = read_broker(BrokerSpec(url=options.broker), Path())
    asyncio.run(_send(broker, options.topic, os.fsencode(options.payload)))


async def _send(broker: Broker, topic: str, payload: bytes) -> None:
    async with one_off_client(broker) as client:
        await client.publish(topic, payload, qos=1)
