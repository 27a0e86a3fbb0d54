"""Sparkplug B: births name the metrics, data has their values, and deaths are availability."""

import struct
from collections.abc import Callable, Iterable
from sys import intern
from typing import Any, NamedTuple

from streamfilter.durations import MINUTE
from streamfilter.engine.events import UNSTAMPED, Kind
from streamfilter.messages.decoding.births import MAX_BIRTHS, Birth, Births
from streamfilter.messages.decoding.inbox import Problem
from streamfilter.messages.decoding.named import NamedReader
from streamfilter.messages.decoding.packs import Item, check_count
from streamfilter.messages.decoding.payloads import Rejected, check_size
from streamfilter.messages.decoding.reader import Naming
from streamfilter.messages.decoding.sparkplug_schema import BOOLEAN, SIGNED_BITS, payload_type

TYPES = {"NBIRTH", "NDATA", "NDEATH", "DBIRTH", "DDATA", "DDEATH"}
BETWEEN_REQUESTS = MINUTE
_pack_single = struct.Struct("f").pack
_UNBORN = Birth({}, {}, None)


class Address(NamedTuple):
    """What a topic says."""

    kind: str  # BIRTH, DATA, NDEATH or DDEATH
    node: tuple[str, str]  # with its group first
    device: str
    naming: Naming | None  # None if the input is not for that device
    context: dict[str, str]


class SparkplugReader(NamedReader):
    births: Births
    naming_of: Callable[[str, str, str], Naming | None]  # from the group, node and device

    def address(self, kind: str, group: str, node: str, device: str = "") -> Address:
        kind = intern(kind if kind.endswith("DEATH") else kind[1:])  # only a node's death differs
        context = {"group": group, "node": node, "device": device, "name": device or node}
        return Address(kind, (group, node), device, self.naming_of(group, node, device), context)

    def unpack(
        self, topic: str, entity: Address, payload: bytes, arrival: float, is_old: bool
    ) -> list[Item]:
        kind, node, device, naming, context = entity
        message, devices = _parse(payload), self.births.nodes.get(node, {})
        birth = devices.get(device, _UNBORN)
        items: list[Item] = []
        if kind == "BIRTH":
            self.births.note(*node, device, birth := _birth(message))
            items = self._availability_of([entity], Kind.ONLINE)
        elif kind == "DDEATH":
            return self._availability_of([entity], Kind.OFFLINE)
        elif kind == "NDEATH":
            # A will can arrive after the next session's birth.
            if birth.session is not None and _birth(message).session not in (None, birth.session):
                return []
            everyone = (self.address(kind, *node, each) for each in {"", *devices})
            return self._availability_of(everyone, Kind.OFFLINE)
        if naming is not None:
            readings, unknown = self._readings(message, birth, kind == "BIRTH")
            if unknown is not None:
                self._lacks_birth(topic, *node, unknown, arrival)
            for time in sorted(readings) if len(readings) > 1 else readings:
                items.append((naming, readings[time], context, time * 1000.0 or UNSTAMPED, None))
        return items

    def _availability_of(self, addresses: Iterable[Address], said: Kind) -> list[Item]:
        return [
            (each.naming, dict.fromkeys(self.wanted), each.context, UNSTAMPED, said)
            for each in addresses
            if each.naming is not None
        ]

    def _readings(
        self, message: Any, birth: Birth, is_birth: bool
    ) -> tuple[dict[int, dict[str, Any]], int | None]:
        """By their time in milliseconds, which in a birth is its own. Also any unknown alias."""
        found: dict[int, dict[str, Any]] = {}
        unknown, sent, names, wanted = None, message.timestamp, birth.names, self.wanted
        for metric in message.metrics[:]:  # quicker than protobuf's own iteration
            given = metric.name
            name = str(given).casefold() if given else names.get(metric.alias)
            if name is None:
                unknown = metric.alias
            elif name in wanted:
                value = None
                if not metric.is_null:  # asking which field is set is slow
                    value = metric.double_value or _as_typed(metric.float_value) or _value(metric)
                if type(value) is int and (
                    bits := SIGNED_BITS.get(metric.datatype or birth.types.get(name, 0))
                ):
                    value = (value + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)
                is_current = is_birth and not metric.is_historical
                time = max(metric.timestamp, sent) if is_current else metric.timestamp or sent
                found.setdefault(time, {})[name] = value
        return found, unknown

    def _lacks_birth(self, topic: str, group: str, node: str, alias: int, arrival: float) -> None:
        fix = (
            "a rebirth has been asked for"
            if self.input.rebirth
            else "restart the node, or set `rebirth: true`"
        )
        self.inbox.problems.append(
            Problem("alias", topic, f"no birth has named the alias {alias}; {fix}")
        )
        asked_at = self.births.asked_at
        if self.input.rebirth and abs(arrival - asked_at.get((group, node), 0)) > BETWEEN_REQUESTS:
            if len(asked_at) > MAX_BIRTHS:
                asked_at.clear()
            asked_at[group, node], request = arrival, payload_type()(timestamp=int(arrival // 1000))
            request.metrics.add(name="Node Control/Rebirth", datatype=BOOLEAN, boolean_value=True)
            self.births.requests.append(
                (f"spBv1.0/{group}/NCMD/{node}", request.SerializeToString())
            )


def _as_typed(single: float) -> float:
    """A Float of 99.9 comes as 99.9000015, which a range or a list of values would not match."""
    if single.is_integer():
        return single
    short = float(f"{single:.7g}")
    return short if _pack_single(short) == _pack_single(single) else single


def _value(metric: Any) -> Any:
    field = metric.WhichOneof("value")
    return getattr(metric, field) if field else None


def _parse(payload: bytes) -> Any:
    check_size(payload)
    try:
        message = payload_type().FromString(payload)
    except Exception:  # naming protobuf's own error would load it for every config
        raise Rejected("json", "is not a Sparkplug B payload") from None
    check_count(len(message.metrics))
    return message


def _birth(message: Any) -> Birth:
    named = [(intern(m.name.casefold()), m) for m in message.metrics if isinstance(m.name, str)]
    return Birth(
        {metric.alias: name for name, metric in named if metric.HasField("alias")},
        {name: metric.datatype for name, metric in named if metric.datatype in SIGNED_BITS},
        next((m.long_value or m.int_value for name, m in named if name == "bdseq"), None),
    )
