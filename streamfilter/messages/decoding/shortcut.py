"""One typed pass over the usual payload, whose values need no parsing.

A shortcut declines anything else, by raising ValueError or returning None, and the reader then
takes the long way to the same result.
"""

import struct
from collections.abc import Callable
from functools import partial
from operator import attrgetter
from typing import Any

import msgspec

from streamfilter.engine.events import ABSENT, UNSTAMPED
from streamfilter.hmm.measurement import Channel
from streamfilter.messages.decoding.inputs import Input
from streamfilter.messages.decoding.payloads import Path
from streamfilter.messages.decoding.stamps import parse_stamp

# A payload and its arrival, to a stamp and the packed values.
Shortcut = Callable[[Any, float], tuple[float, bytes] | None]


def make_shortcut(
    source: Input, fields: list[tuple[Channel, Path]], width: int, *, is_parsed: bool
) -> Shortcut | None:
    """With `is_parsed`, it takes the documents of a pack's items in place of payloads."""
    leaves: dict[Path, tuple[Any, Any]] = {path: (c.native, ABSENT) for c, path in fields}
    is_typed = fields and all(channel.native for channel, _ in fields)
    shares_a_path = len(leaves) < len(fields) or source.time in leaves
    if (
        not is_typed
        or shares_a_path
        or source.is_availability
        or source.where
        or ((source.is_bare or source.time) if is_parsed else source.entity_paths)
    ):
        return None
    pack = struct.Struct(f"{width}d").pack
    empty = pack(*[ABSENT] * width)
    if source.is_bare:
        return _bare(fields[0][0], empty)
    if source.time:
        leaves[source.time] = (int | float | str, "")
    try:
        shape, attributes = _typed(leaves, {"absent": ABSENT})
    except ValueError:
        return None
    decode: Callable[[Any], Any] = msgspec.json.Decoder(shape).decode
    if is_parsed:
        decode = partial(msgspec.convert, type=shape)
    columns = ["absent"] * width
    for channel, path in fields:
        columns[channel.column] = attributes[path]
    pick = attrgetter(*columns)
    values_of = pick if width > 1 else lambda document: (pick(document),)

    def unstamped(payload: Any, arrival: float) -> tuple[float, bytes] | None:
        values = pack(*values_of(decode(payload)))
        return None if values == empty else (UNSTAMPED, values)

    if not source.time:
        return unstamped
    stamp_of, zone = attrgetter(attributes[source.time]), source.zone

    def stamped(payload: bytes, arrival: float) -> tuple[float, bytes] | None:
        document = decode(payload)
        values = pack(*values_of(document))
        return None if values == empty else (parse_stamp(stamp_of(document), zone, arrival), values)

    return stamped


def _bare(channel: Channel, empty: bytes) -> Shortcut:
    decode, pack = msgspec.json.Decoder(channel.native).decode, struct.Struct("d").pack
    before, after = empty[: 8 * channel.column], empty[8 * channel.column + 8 :]
    return lambda payload, _: (UNSTAMPED, before + pack(decode(payload)) + after)


def _typed(
    leaves: dict[Path, tuple[Any, Any]], constants: dict[str, Any]
) -> tuple[type[msgspec.Struct], dict[Path, str]]:
    """A type that has only the leaves, each given as a type and a default.

    Also returns the dotted attribute at which each leaf is found. The result has `constants`
    as attributes too. Raises ValueError if the paths do not make a tree of objects.
    """
    attributes: dict[Path, str] = {}

    def build(prefix: Path, attribute: str) -> type[msgspec.Struct]:
        below = [path for path in leaves if path[: len(prefix)] == prefix]
        if prefix in below or any(path[len(prefix)].isdecimal() for path in below):
            raise ValueError(prefix)
        keys = {
            f"f{i}": key for i, key in enumerate(dict.fromkeys(path[len(prefix)] for path in below))
        }
        fields = []
        for name, key in keys.items():
            path = (*prefix, key)
            if [other for other in below if other[: len(path)] == path] == [path]:
                attributes[path] = attribute + name
                fields.append((name, *leaves[path]))
            else:
                branch = build(path, f"{attribute}{name}.")
                fields.append((name, branch, branch()))
        return msgspec.defstruct(
            "Payload", fields, rename=keys, namespace=constants, frozen=True, gc=False
        )

    return build((), ""), attributes
