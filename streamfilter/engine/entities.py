"""Entities' names, and the arrays in which each has a row."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from streamfilter.engine import pending
from streamfilter.engine.layout import Layout, dtype_of
from streamfilter.engine.runs import SPARE_PLACES
from streamfilter.hmm.jit import Ints


class Entities:
    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.names: list[str] = []  # by row; empty where the row is free
        self.rows: dict[str, int] = {}
        self.arrays: dict[str, NDArray[Any]] = {}
        self.pool = pending.empty_pool(len(layout.columns))
        self.changed: list[Ints] | None = None  # rows, once a store has asked to be told
        self.capacity = 4
        self._free: list[int] = []
        for key, shape in layout.row_shapes().items():
            self.add_array(key, *shape, dtype=dtype_of(key))

    def __len__(self) -> int:
        return len(self.rows)

    def add_array(self, key: str, *shape: int, dtype: DTypeLike = np.float64) -> None:
        """A free row is all zeros. Arrays are replaced as they grow, so look them up by key."""
        self.arrays[key] = np.zeros((self.capacity + SPARE_PLACES, *shape), dtype)

    def used(self, key: str) -> NDArray[Any]:
        return self.arrays[key][: len(self.names)]

    def by_place(self, key: str) -> Any:
        """With the rows' copies end to end. The last places belong to no entity."""
        array = self.arrays[key]
        return array.reshape(array.shape[0] * array.shape[1], *array.shape[2:])

    def living(self) -> Ints:
        return np.flatnonzero(self.used("timelines")["begun"][:, 0])

    def names_of(self, rows: Ints) -> list[str]:
        return list(map(self.names.__getitem__, rows.tolist()))

    def note_change(self, rows: Ints) -> None:
        if self.changed is not None and len(rows):
            self.changed.append(rows)

    def add(self, name: str) -> int:
        row = self._free.pop() if self._free else len(self.names)
        if row == len(self.names):
            self.extend_to(row + 1)
        self.names[row], self.rows[name] = name, row
        return row

    def extend_to(self, length: int) -> None:
        if length > self.capacity:
            self.capacity = max(length, 2 * self.capacity)
            for key, old in self.arrays.items():
                self.add_array(key, *old.shape[1:], dtype=old.dtype)
                self.arrays[key][: len(self.names)] = old[: len(self.names)]
        self.names += [""] * (length - len(self.names))

    def remove(self, rows: Ints) -> None:
        if self.layout.stamped:
            pending.clear(self.pool, self.by_place("queues"), rows)
        for array in self.arrays.values():
            array[rows] = np.zeros((), array.dtype)
        for row in rows.tolist():
            self.rows.pop(self.names[row], None)
            self.names[row] = ""
            self._free.append(row)

    def reindex(self) -> None:
        """Call after writing to `names`."""
        self.rows = dict(zip(self.names, range(len(self.names)), strict=True))
        has_free = self.rows.pop("", None) is not None
        self._free = [row for row, name in enumerate(self.names) if not name] if has_free else []
