"""A status topic that speaks for this daemon alone.

Daemons with one prefix share `status`, and a connection has only one will. So this one has a
connection of its own, for as long as the main one is up.
"""

import asyncio
import hashlib
from contextlib import suppress

from streamfilter.engine.gaps import Trust
from streamfilter.mqtt.connector import Connector
from streamfilter.mqtt.hearing import Hearing
from streamfilter.mqtt.link import Batch, Login
from streamfilter.mqtt.session import Session

POLL = 0.05


class OwnStatus:
    def __init__(self, main: Connector) -> None:
        self.topic = ""  # none is wanted
        self._main = main

    async def run(self) -> None:
        session = self._main.session
        while True:
            if self.topic and session.link:
                await self._hold(self.topic)
            await asyncio.sleep(POLL if self.topic else 1)

    async def _hold(self, topic: str) -> None:
        main, link = self._main, self._main.session.link
        client_id = f"sfstatus{hashlib.sha256(main.login.client_id.encode()).hexdigest()[:15]}"
        own = Session([], [], Hearing(_Nobody(), ""), lambda: None)
        connector = Connector(main.broker, Login(client_id, topic), own, [])
        task = asyncio.create_task(connector.run())
        # The main connection says it too, in case the broker allows this client no second one.
        main.session.retain(topic, b"online")
        main.session.flush()
        try:
            while self.topic == topic and main.session.link is link:
                await asyncio.sleep(POLL)
        finally:
            task.cancel()
            with suppress(asyncio.CancelledError):
                await task
            await connector.close()
            main.session.retain(topic, b"offline" if self.topic == topic else b"")
            main.session.flush()


class _Nobody:
    """That connection subscribes to nothing."""

    def on_messages(self, batch: Batch) -> None: ...

    def on_deaf(self, seconds_ago: float) -> None: ...

    def on_reconnected(self, *, has_backlog: bool) -> bool:
        return False

    def on_caught_up(self, trust: Trust) -> None: ...
