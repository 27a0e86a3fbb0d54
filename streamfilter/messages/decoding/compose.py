"""Values to the messages that an input would read them from."""

from collections.abc import Iterator
from typing import Any

import msgspec

from streamfilter.messages.decoding.inputs import Input
from streamfilter.messages.decoding.payloads import Path
from streamfilter.messages.decoding.sparkplug_schema import payload_type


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
        named = {".".join(source.paths[name]): values[name] for name in names}
        if source.is_availability:
            yield topic, b"online"
        elif source.format == "senml":
            yield topic, _senml(entity, named, time)
        elif source.format == "sparkplug":
            yield _sparkplug(source, entity, named, time)
        elif source.is_bare and source.each is not None:
            yield topic, msgspec.json.encode(_packed(source, entity, values[names[0]]))
        elif source.is_bare:
            value = values[names[0]]
            yield topic, value.encode() if isinstance(value, str) else msgspec.json.encode(value)
        else:
            leaves: dict[Path, Any] = dict.fromkeys(source.entity_paths.values(), entity)
            leaves |= {path: min(wanted) for path, wanted in source.where.items()}
            leaves |= {source.paths[name]: values[name] for name in names}
            leaves |= {source.time: time} if source.time else {}
            yield topic, msgspec.json.encode(_packed(source, entity, _nested(leaves)))


def _packed(source: Input, entity: str, item: Any) -> Any:
    if source.each is None:
        return item
    key = min(source.where.get(("key",), [entity]))
    return _nested({source.each: {key: item}}) if source.each else {key: item}


def _senml(entity: str, named: dict[str, Any], time: float) -> bytes:
    keys = {bool: "vb", str: "vs"}
    base = {"bn": f"{entity}:", "bt": time}
    return msgspec.json.encode(
        [base | {"n": name, keys.get(type(value), "v"): value} for name, value in named.items()]
    )


def _sparkplug(source: Input, entity: str, named: dict[str, Any], time: float) -> tuple[str, bytes]:
    """Metrics that have their names need no birth."""
    message, keys = payload_type()(timestamp=int(time * 1000)), {bool: "boolean", str: "string"}
    for name, value in named.items():
        message.metrics.add(name=name, **{f"{keys.get(type(value), 'double')}_value": value})
    pattern = source.pattern
    kind = "NDATA" if pattern.rest is None and len(pattern.levels) < 5 else "DDATA"
    levels = ["spBv1.0", "simulated", kind, entity, *[entity][: kind == "DDATA"]]
    topic = "/".join(pattern.literals.get(i, level) for i, level in enumerate(levels))
    return topic, message.SerializeToString()


def _nested(leaves: dict[Path, Any]) -> dict[str, Any]:
    document: dict[str, Any] = {}
    for path, value in leaves.items():
        branch = document
        for key in path[:-1]:
            branch = branch.setdefault(key, {})
        branch[path[-1]] = value
    return document
