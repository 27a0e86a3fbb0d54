"""One filter's snapshots: each commit adds one of the entities that have changed.

Once they add up to more than the entities themselves, a sweep writes those that none of them holds
whole, a few with each commit, and then drops the snapshots from before. So the loop never stalls,
and the size follows the entities.
"""

from collections.abc import Iterator

import msgspec
import numpy as np

from streamfilter.engine.entities import Entities
from streamfilter.engine.snapshot import Snapshot, restore, take_snapshot
from streamfilter.hmm.jit import Ints
from streamfilter.store.rows import Delete, Put, Write, put

PIECE_BYTES = 2**20  # a snapshot of more is split
LEAST_BETWEEN_SWEEPS = 2**20


class Piece(msgspec.Struct):
    rows: memoryview  # little-endian int32
    snapshot: Snapshot


def load_piece(entities: Entities, content: bytes) -> None:
    piece = msgspec.msgpack.decode(content, type=Piece)
    restore(entities, np.frombuffer(piece.rows, "<i4").astype(np.int64), piece.snapshot)


def names_in(content: bytes) -> dict[int, str]:
    """By row; empty for one that has been freed."""
    piece = msgspec.msgpack.decode(content, type=Piece)
    return dict(zip(np.frombuffer(piece.rows, "<i4").tolist(), piece.snapshot.names, strict=True))


class Journal:
    def __init__(
        self, name: str, entities: Entities, keys: Iterator[int], stored: int | None
    ) -> None:
        """`stored` is how many bytes of these entities the store has, or None to replace it all."""
        self.name, self.entities, self._keys = name, entities, keys
        entities.changed = []
        layout = entities.layout
        self._row_bytes, self._event_bytes = layout.row_bytes(), layout.event_bytes()
        self._is_partial = layout.stamped or layout.lag > 0  # snapshots build on earlier ones
        self._replaces = stored is None
        self._begin_round(max((stored or 0) - self._size(), 0))

    def writes(self) -> Iterator[Write]:
        """All that has changed."""
        changed, self.entities.changed = self.entities.changed, []
        if self._replaces:
            self._replaces = False
            yield Delete("snapshots", "owner = ?", (self.name,))
            yield from self._pieces(self.entities.living(), whole=True)
            self._begin_round(0)
        elif changed:
            rows = _distinct(np.concatenate(changed))
            pieces = list(self._pieces(rows, whole=False))
            yield from pieces
            if not self._is_partial:
                self._is_covered[rows[rows < len(self._is_covered)]] = True
            added = sum(len(piece.content) for piece in pieces)
            self._added += added
            if self._swept or self._added > max(
                LEAST_BETWEEN_SWEEPS, self._size() << self._is_partial
            ):
                yield from self._sweep(added)

    def _size(self) -> int:
        waiting = int(self.entities.pool.stock[0].used)
        return len(self.entities) * self._row_bytes + waiting * self._event_bytes

    def _begin_round(self, added: int) -> None:
        self._first_key, self._added, self._swept, self._credit = next(self._keys), added, 0, 0
        # Rows that come later have all their snapshots in this round.
        self._is_covered = np.zeros(self.entities.length, np.bool_)

    def _sweep(self, credit: int) -> Iterator[Write]:
        self._credit += credit
        while self._swept < len(self._is_covered):
            if self._credit <= 0:
                return
            start, self._swept = self._swept, self._swept + PIECE_BYTES // self._row_bytes + 1
            rows = start + np.flatnonzero(~self._is_covered[start : self._swept])
            for piece in self._pieces(rows, whole=True):
                self._credit -= len(piece.content)
                yield piece
        yield Delete("snapshots", "owner = ? AND key < ?", (self.name, self._first_key))
        self._begin_round(0)

    def _pieces(self, rows: Ints, *, whole: bool) -> Iterator[Put]:
        sizes = np.full(len(rows), self._row_bytes)
        if self.entities.layout.stamped:
            queues = self.entities.by_place("queues")[rows]
            sizes += (queues["length"] - queues["unchanged"] * (not whole)) * np.int64(
                self._event_bytes
            )
        cuts = (
            np.flatnonzero(np.diff(sizes.cumsum() // PIECE_BYTES)) + 1
            if sizes.sum() > PIECE_BYTES
            else ()
        )
        for part in np.split(rows, cuts) if len(cuts) else [rows][: len(rows)]:
            piece = Piece(
                part.astype("<i4").view(np.uint8).data,
                take_snapshot(self.entities, part, whole=whole),
            )
            yield put("snapshots", next(self._keys), piece, self.name)


def _distinct(rows: Ints) -> Ints:
    rows.sort()
    return rows[np.append(True, rows[1:] != rows[:-1])] if len(rows) > 1 else rows
