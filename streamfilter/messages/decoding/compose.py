"""Values to the messages that an input would read them from."""

from collections.abc import Iterator
from typing import Any

import msgspec

from streamfilter.messages.decoding.inputs import Input
from streamfilter.messages.decoding.payloads import Path


def compose(
    source: Input, entity: str, values: dict[str, Any], time: float
) -> Iterator[tuple[str, bytes]]:
    """`entity` fills every part of the input's entity template. `time` is in epoch seconds."""
    captures = dict.fromkeys(source.template[1::2], entity)
    captures |= {name: min(wanted) for name, wanted in source.where_topic.items()}
    groups = [[name] for name in source.paths] if source.names_sensor else [list(source.paths)]
    for names in groups:
        topic = source.pattern.example(
            captures | ({"sensor": names[0]} if source.names_sensor else {})
        )
        if source.is_availability:
            yield topic, b"online"
        elif source.is_bare:
            value = values[names[0]]
            yield topic, value.encode() if isinstance(value, str) else msgspec.json.encode(value)
        else:
            leaves: dict[Path, Any] = dict.fromkeys(source.entity_paths.values(), entity)
            leaves |= {path: min(wanted) for path, wanted in source.where.items()}
            leaves |= {source.paths[name]: values[name] for name in names}
            leaves |= {source.time: time} if source.time else {}
            yield topic, msgspec.json.encode(_nested(leaves))


def _nested(leaves: dict[Path, Any]) -> dict[str, Any]:
    document: dict[str, Any] = {}
    for path, value in leaves.items():
        branch = document
        for key in path[:-1]:
            branch = branch.setdefault(key, {})
        branch[path[-1]] = value
    return document
