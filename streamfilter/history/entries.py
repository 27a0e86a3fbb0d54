"""History's entries, and the bytes that hold them."""

import zlib
from collections.abc import Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamfilter.engine.layout import Meaning

EVERYONE = ""  # as an entity


class Note(IntEnum):
    """What an entry is, if it is not one of the engine's kinds of event."""

    CHANGE = 20
    LABEL = 21  # from `time` for `length`
    BELIEF = 22  # as it moved in silence
    OUTAGE = 23  # of the daemon, from `time` for `length`


class Form(msgspec.Struct):
    """What entries mean. It is stored, so they outlive the model that made them."""

    states: list[str]
    columns: list[Meaning]

    @property
    def key(self) -> int:
        return zlib.crc32(msgspec.msgpack.encode(self))

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(
            [
                ("time", "<f8"),
                ("kind", "i1"),
                ("undated", "?"),
                ("state", "<i2"),
                ("before", "<i2"),  # of a change
                ("length", "<f8"),  # of a label, or of the state before a change
                ("belief", "<f2", (len(self.states),)),
                ("values", "<f8", (len(self.columns),)),
            ]
        )


class Entries(NamedTuple):
    form: Form
    entities: list[str]  # one for each
    table: NDArray[Any]


class Packed(msgspec.Struct, array_like=True):
    form: int
    entities: list[str]  # or just one, for all
    table: bytes


def pack(form: int, entities: Sequence[str], table: NDArray[Any], *, squeeze: bool) -> bytes:
    content = msgspec.msgpack.encode(Packed(form, list(entities), table.tobytes()))
    return zlib.compress(content, int(squeeze))  # which adds a checksum too


def unpack(content: bytes, forms: dict[int, Form]) -> Entries:
    packed = msgspec.msgpack.decode(zlib.decompress(content), type=Packed)
    table = np.frombuffer(packed.table, (form := forms[packed.form]).dtype)
    return Entries(form, packed.entities * (len(table) // len(packed.entities)), table)
