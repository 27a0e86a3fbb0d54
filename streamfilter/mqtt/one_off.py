"""A passing connection, for the command line's own clients."""

import asyncio
import secrets
import signal
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager, suppress
from typing import Any

import aiomqtt

from streamfilter.errors import UserError
from streamfilter.mqtt.broker import Broker


class Unreachable(UserError):
    pass


@asynccontextmanager
async def one_off_client(broker: Broker) -> AsyncIterator[aiomqtt.Client]:
    """It has a client id of its own, so it leaves the daemon's session alone."""
    client = aiomqtt.Client(
        broker.host,
        broker.port,
        username=broker.username,
        password=broker.password,
        identifier=f"sfcommand{secrets.token_hex(7)}",
        protocol=aiomqtt.ProtocolVersion.V5 if broker.protocol == "5" else None,
        transport="websockets" if broker.is_websocket else "tcp",
        websocket_path=broker.path if broker.is_websocket else None,
        tls_context=broker.tls(),
        keepalive=broker.keepalive,
    )
    try:
        async with client:
            yield client
    except aiomqtt.MqttError as error:
        raise Unreachable(f"cannot use the broker {broker}: {error}") from None


def run_until_stopped(work: Coroutine[Any, Any, None]) -> None:
    """SIGINT or SIGTERM cancels the work, which is a normal end."""

    async def main() -> None:
        task = asyncio.ensure_future(work)
        for stop in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(stop, task.cancel)
        with suppress(asyncio.CancelledError):
            await task

    asyncio.run(main())
