"""Entities' names, and the arrays in which each has a row."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from streamfilter.hmm.jit import Ints


class Entities:
    def __init__(self) -> None:
        self.names: list[str] = []  # by row; empty where the row is free
        self.rows: dict[str, int] = {}
        self.arrays: dict[str, NDArray[Any]] = {}
        self._free: list[int] = []
        self._capacity = 16

    def __len__(self) -> int:
        return len(self.rows)

    def add_array(self, key: str, *shape: int, dtype: DTypeLike = np.float64) -> None:
        """A free row is all zeros. Arrays are replaced as they grow, so look them up by key."""
        self.arrays[key] = np.zeros((self._capacity, *shape), dtype)

    def used(self, key: str) -> NDArray[Any]:
        return self.arrays[key][: len(self.names)]

    def add(self, name: str) -> int:
        row = self._free.pop() if self._free else len(self.names)
        if row == len(self.names):
            self.extend_to(row + 1)
        self.names[row], self.rows[name] = name, row
        return row

    def extend_to(self, length: int) -> None:
        if length > self._capacity:
            self._capacity = max(length, 2 * self._capacity)
            for key, old in self.arrays.items():
                self.add_array(key, *old.shape[1:], dtype=old.dtype)
                self.arrays[key][: len(self.names)] = old[: len(self.names)]
        self.names += [""] * (length - len(self.names))

    def remove(self, rows: Ints) -> None:
        for array in self.arrays.values():
            array[rows] = 0
        for row in rows.tolist():
            self.rows.pop(self.names[row], None)
            self.names[row] = ""
            self._free.append(row)

    def reindex(self) -> None:
        """Call after writing to `names`."""
        self.rows = dict(zip(self.names, range(len(self.names)), strict=True))
        has_free = self.rows.pop("", None) is not None
        self._free = [row for row, name in enumerate(self.names) if not name] if has_free else []
