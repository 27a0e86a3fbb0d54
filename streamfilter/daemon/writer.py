"""Writing to the store on another thread, until it works."""

import asyncio
import logging
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor

from streamfilter.errors import UserError, in_file
from streamfilter.store.database import Database
from streamfilter.web.monitor import Timings

log = logging.getLogger(__name__)


class Writer:
    def __init__(self, database: Database, timings: Timings, stopping: asyncio.Event) -> None:
        self.is_failing = False
        self.thread = ThreadPoolExecutor(1, "store")
        self._database, self._timings, self._stopping = database, timings, stopping

    async def sync(self) -> None:
        """Make all that is held durable, at the least cost."""
        began, loop = time.perf_counter(), asyncio.get_running_loop()
        if await loop.run_in_executor(self.thread, self._database.sync_held):
            self._timings.add(time.perf_counter() - began)
        else:
            await self.commit()

    async def commit(self) -> None:
        """Move all that is held into SQLite."""
        loop, database = asyncio.get_running_loop(), self._database
        writes = database.held.take()
        while True:
            began = time.perf_counter()
            try:
                await loop.run_in_executor(self.thread, database.write, writes)
                break
            except sqlite3.Error as error:
                problem = f"cannot be written ({error}), so nothing is being acknowledged"
                if self._stopping.is_set():
                    with in_file(database.path):
                        raise UserError(problem) from None
                if not self.is_failing:
                    log.error("%s %s; will keep trying", database.path, problem)
                self.is_failing = True
                await asyncio.sleep(1)
        self._timings.add(time.perf_counter() - began)
        if self.is_failing:
            log.info("%s can be written again", database.path)
            self.is_failing = False
