"""One filter's pages and journal entries: what to write, and how to read them back.

A page notes the last journal entry that it includes. Once the journal would take as long to redo
as the pages take to write, a sweep rewrites the pages, a few with each commit, and then drops the
entries from before it began. So the loop never stalls, and the size follows the entities.
"""

from collections.abc import Iterator

import msgspec
import numpy as np

from streamfilter.engine.engine import Change, Engine
from streamfilter.engine.pending import EARLIER
from streamfilter.engine.snapshot import Snapshot, restore, take_snapshot
from streamfilter.hmm.jit import Ints
from streamfilter.store.database import Database, Statement

PAGE_ROWS = 512
# Work is counted in events, which cost about as much to redo as a row does to write.
BATCH_COST = 50
LEAST_BETWEEN_SWEEPS = 50_000


class Ledger:
    def __init__(self, name: str, engine: Engine) -> None:
        self.name, self.engine = name, engine
        self.changes: list[Change] = []
        self.unswept = 0
        self._sweep_began: int | None = None
        self._next_page = self._credit = 0
        self._rewrite = False

    def follow(self, engine: Engine) -> None:
        """Record this engine from now on; if it is a new one, in place of all that is stored."""
        self._rewrite |= engine is not self.engine
        self.engine, engine.on_change = engine, self.changes.append

    def load(self, database: Database) -> None:
        engine, included = self.engine, {}
        query = "SELECT page, sequence, content FROM pages WHERE filter = ? ORDER BY page DESC"
        for page, sequence, content in database.rows(query, self.name):
            restore(engine, page * PAGE_ROWS, msgspec.msgpack.decode(content, type=Snapshot))
            included[page] = sequence
        # The last place stands for every page that has yet to be written.
        latest = np.array([included.get(page, 0) for page in range(max(included, default=0) + 2)])
        query = "SELECT sequence, content FROM journal WHERE filter = ? ORDER BY sequence"
        for sequence, content in database.rows(query, self.name):

            def is_behind(rows: Ints, sequence: int = sequence) -> np.ndarray:
                return np.asarray(latest.take(rows // PAGE_ROWS, mode="clip") < sequence)

            for change in msgspec.msgpack.decode(content, type=list[Change]):
                engine.redo(change, is_behind)
                self.unswept += _cost(change)
        engine.entities.reindex()

    def statements(self, sequence: int, *, fold: bool) -> Iterator[Statement]:
        """All that has changed, as of the journal entry `sequence`. `fold` empties the journal."""
        work = sum(map(_cost, self.changes))
        self.unswept += work
        if self._rewrite or (fold and (self.unswept or self._sweep_began is not None)):
            yield "DELETE FROM pages WHERE filter = ?", (self.name,)
            self._begin_sweep(sequence, credit=2**62)
            self._rewrite = False
        elif self.changes:
            content = msgspec.msgpack.encode(self.changes)
            yield "REPLACE INTO journal VALUES (?, ?, ?)", (sequence, self.name, content)
            if self._sweep_began is None and self.unswept > max(LEAST_BETWEEN_SWEEPS, self._size()):
                self._begin_sweep(sequence, credit=0)
        self.changes.clear()
        if self._sweep_began is not None:
            self._credit += work
            yield from self._sweep(sequence)

    def _size(self) -> int:
        pool = self.engine.pool
        return len(self.engine.entities.names) + len(pool) - int(pool[0, EARLIER])

    def _begin_sweep(self, sequence: int, credit: int) -> None:
        self._sweep_began, self._next_page, self._credit, self.unswept = sequence, 0, credit, 0

    def _sweep(self, sequence: int) -> Iterator[Statement]:
        rows = len(self.engine.entities.names)
        while self._next_page * PAGE_ROWS < rows:
            if self._credit <= 0:
                return
            start = self._next_page * PAGE_ROWS
            content = msgspec.msgpack.encode(take_snapshot(self.engine, start, start + PAGE_ROWS))
            page = (self.name, self._next_page, sequence, content)
            yield "REPLACE INTO pages VALUES (?, ?, ?, ?)", page
            self._next_page += 1
            self._credit -= self._size() * PAGE_ROWS // rows
        yield (
            "DELETE FROM journal WHERE filter = ? AND sequence <= ?",
            (self.name, self._sweep_began),
        )
        self._sweep_began = None


def _cost(change: Change) -> int:
    return BATCH_COST + len(change.rows) // 8
