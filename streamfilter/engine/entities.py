"""The arrays in which each entity has a row."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from streamfilter.engine import pending
from streamfilter.engine.directory import Directory
from streamfilter.engine.layout import Layout, dtype_of
from streamfilter.engine.runs import SPARE_PLACES
from streamfilter.hmm.jit import Ints

MANY = 2**16


class Entities:
    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.rows = Directory()
        self.length = 0  # of the rows in use, with the free ones among them
        self.arrays: dict[str, NDArray[Any]] = {}
        self.pool = pending.empty_pool(len(layout.columns))
        self.changed: list[Ints] | None = None  # rows, once a store has asked to be told
        self.capacity = 4
        self.rows.make_room(self.capacity)
        self._free: list[int] = []
        for key, shape in layout.row_shapes().items():
            self.add_array(key, *shape, dtype=dtype_of(key))

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def names(self) -> NDArray[Any]:
        """By row; empty where the row is free."""
        return self.rows.names[: self.length]

    def add_array(self, key: str, *shape: int, dtype: DTypeLike = np.float64) -> None:
        """A free row is all zeros. Arrays are replaced as they grow, so look them up by key."""
        self.arrays[key] = np.zeros((self.capacity + SPARE_PLACES, *shape), dtype)

    def used(self, key: str) -> NDArray[Any]:
        return self.arrays[key][: self.length]

    def by_place(self, key: str) -> Any:
        """With the rows' copies end to end. The last places belong to no entity."""
        array = self.arrays[key]
        return array.reshape(array.shape[0] * array.shape[1], *array.shape[2:])

    def living(self) -> Ints:
        return np.flatnonzero(self.used("timelines")["begun"][:, 0])

    def names_of(self, rows: Ints) -> list[str]:
        return self.rows.names_of(rows)

    def note_change(self, rows: Ints) -> None:
        if self.changed is not None and len(rows):
            self.changed.append(rows)

    def add(self, name: str) -> int:
        row = self._free.pop() if self._free else self.length
        if row == self.length:
            self.extend_to(row + 1)
        self.rows.add(name, row)
        return row

    def extend_to(self, length: int) -> None:
        if length > self.capacity:
            # Pages cost nothing until they are touched, but the allocator keeps those that were.
            self.capacity = max(length, self.capacity * (2 if self.capacity < MANY else 4))
            self.rows.make_room(self.capacity)
            for key, old in self.arrays.items():
                self.add_array(key, *old.shape[1:], dtype=old.dtype)
                self.arrays[key][: self.length] = old[: self.length]
        self.length = max(self.length, length)

    def remove(self, rows: Ints) -> None:
        if self.layout.stamped:
            pending.clear(self.pool, self.by_place("queues"), rows)
        for array in self.arrays.values():
            array[rows] = np.zeros((), array.dtype)
        self.rows.remove(rows)
        self._free += rows.tolist()

    def reindex(self) -> None:
        """Call after writing to `names`."""
        self.rows.reindex()
        self._free = np.flatnonzero(self.names == "").tolist()

    def take_names(self, other: "Entities") -> None:
        """So that each has the row that it has there."""
        self.capacity = other.capacity
        for key, array in self.arrays.items():
            self.add_array(key, *array.shape[1:], dtype=array.dtype)
        self.rows, self.length, self._free = other.rows.copy(), other.length, other._free.copy()
