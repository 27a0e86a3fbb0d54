"""Entities' names, to their rows and back.

A dict and a list would take 130 bytes for each. Here all but the newest take 28: the names lie in
one array, and are found by their sorted hashes.
"""

from collections.abc import Iterator, Mapping
from itertools import repeat
from operator import eq
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamfilter.hmm.jit import Ints

NEWEST = 50_000


class Directory(Mapping[str, int]):
    def __init__(self) -> None:
        self.names: NDArray[Any] = np.zeros(0, np.dtypes.StringDType())  # empty for a free row
        self._count = 0
        self._newest: dict[str, int] = {}
        self._hashes, self._rows = np.empty(0, np.int64), np.empty(0, np.int32)

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[str]:
        return filter(None, self.names.tolist())

    def __getitem__(self, name: str) -> int:
        row = self._newest.get(name, -1)
        if row < 0 and (not len(self._rows) or (row := int(self.find([name])[0])) < 0):
            raise KeyError(name)
        return row

    def find(self, names: list[str]) -> Ints:
        """Each one's row, or -1."""
        if not len(self._rows):
            return np.fromiter(map(self._newest.get, names, repeat(-1)), np.int64, len(names))
        hashes, rows = _hashes(names), np.empty(len(names), np.int64)
        order = np.argsort(hashes)  # in order, the searches share what is in the cache
        rows[order] = self._rows.take(self._hashes.searchsorted(hashes[order]), mode="clip")
        is_found = np.fromiter(map(eq, self.names_of(rows), names), np.bool_) & (rows >= 0)
        others = np.flatnonzero(~is_found).tolist()
        rows[others] = [self._newest.get(names[i], -1) for i in others]
        return rows

    def names_of(self, rows: Ints) -> list[str]:
        return list(map(self.names.item, rows.tolist()))  # indexing would copy the text twice

    def make_room(self, capacity: int) -> None:
        self.names, old = np.zeros(capacity, self.names.dtype), self.names
        self.names[: len(old)] = old

    def add(self, name: str, row: int) -> None:
        self.names[row], self._newest[name], self._count = name, row, self._count + 1
        if len(self._newest) > NEWEST:
            newest, self._newest = self._newest, {}
            self._index(_hashes(list(newest)), np.fromiter(newest.values(), np.int32))

    def remove(self, rows: Ints) -> None:
        names = list(filter(None, self.names_of(rows)))
        older = [name for name in names if self._newest.pop(name, None) is None]
        if older:
            self._rows[self._hashes.searchsorted(_hashes(older))] = -1
        self.names[rows], self._count = "", self._count - len(names)

    def reindex(self) -> None:
        """Call after writing to `names`."""
        rows = np.flatnonzero(self.names)
        self._count, self._hashes, self._rows = len(rows), self._hashes[:0], self._rows[:0]
        if len(rows) <= NEWEST:
            self._newest = dict(zip(self.names_of(rows), rows.tolist(), strict=True))
        else:
            self._newest, parts = {}, np.array_split(rows, len(rows) // NEWEST)
            self._index(np.concatenate([_hashes(self.names_of(p)) for p in parts]), rows)

    def copy(self) -> "Directory":
        other = Directory()
        other.names, other._newest = self.names.copy(), self._newest.copy()
        other._count, other._hashes, other._rows = self._count, self._hashes, self._rows.copy()
        return other

    def _index(self, hashes: Ints, rows: NDArray[Any]) -> None:
        is_kept = self._rows >= 0
        hashes = np.concatenate([self._hashes[is_kept], hashes])
        order = np.argsort(hashes, kind="stable")
        hashes, rows = hashes[order], np.concatenate([self._rows[is_kept], rows])[order]
        is_taken = np.append(False, hashes[1:] == hashes[:-1])  # so it must stay in the dict
        self._newest |= {self.names[row]: row for row in rows[is_taken].tolist()}
        self._hashes, self._rows = hashes[~is_taken], rows[~is_taken].astype(np.int32)


def _hashes(names: list[str]) -> Ints:
    return np.fromiter(map(hash, names), np.int64, len(names))
