"""One typed pass over the usual payload, whose values need no parsing.

A shortcut declines anything else, by raising ValueError or returning None, and the reader then
takes the long way to the same result.
"""

import struct
from collections.abc import Callable
from operator import attrgetter
from typing import Any

import msgspec

from streamfilter.engine.events import ABSENT, LIVE, UNSTAMPED, VALUES
from streamfilter.hmm.sensors.base import Channel
from streamfilter.messages.decoding.inputs import Input
from streamfilter.messages.decoding.payloads import Path
from streamfilter.messages.decoding.stamps import parse_stamp

Shortcut = Callable[[bytes, float], bytes | None]  # a payload and its arrival, to a packed event


def make_shortcut(source: Input, fields: list[tuple[Channel, Path]], width: int) -> Shortcut | None:
    leaves: dict[Path, tuple[Any, Any]] = {path: (c.native, ABSENT) for c, path in fields}
    is_typed = fields and all(channel.native for channel, _ in fields)
    shares_a_path = len(leaves) < len(fields) or source.time in leaves
    if (
        not is_typed
        or shares_a_path
        or source.is_availability
        or source.where
        or source.entity_paths
    ):
        return None
    pack = struct.Struct(f"{VALUES + width}d").pack
    empty = pack(UNSTAMPED, LIVE, *[ABSENT] * width)
    if source.is_bare:
        return _bare(fields[0][0], empty)
    if source.time:
        leaves[source.time] = (int | float | str, "")
    try:
        decode, attributes = _typed_decoder(
            leaves, {"stamp": UNSTAMPED, "kind": LIVE, "absent": ABSENT}
        )
    except ValueError:
        return None
    columns = ["absent"] * width
    for channel, path in fields:
        columns[channel.column] = attributes[path]
    everything, after_stamp = attrgetter("stamp", "kind", *columns), attrgetter("kind", *columns)

    def unstamped(payload: bytes, arrival: float) -> bytes | None:
        event = pack(*everything(decode(payload)))
        return None if event == empty else event

    if not source.time:
        return unstamped
    stamp_of, zone, nothing = attrgetter(attributes[source.time]), source.zone, empty[8:]

    def stamped(payload: bytes, arrival: float) -> bytes | None:
        document = decode(payload)
        event = pack(parse_stamp(stamp_of(document), zone, arrival), *after_stamp(document))
        return None if event.endswith(nothing) else event

    return stamped


def _bare(channel: Channel, empty: bytes) -> Shortcut:
    decode, pack = msgspec.json.Decoder(channel.native).decode, struct.Struct("d").pack
    start = 8 * (VALUES + channel.column)
    before, after = empty[:start], empty[start + 8 :]
    return lambda payload, _: before + pack(decode(payload)) + after


def _typed_decoder(
    leaves: dict[Path, tuple[Any, Any]], constants: dict[str, Any]
) -> tuple[Callable[[bytes], Any], dict[Path, str]]:
    """A decoder that builds only the leaves, each given as a type and a default.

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

    return msgspec.json.Decoder(build((), "")).decode, attributes
