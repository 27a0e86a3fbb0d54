"""Sparkplug B: births name the metrics, data has their values, and deaths are availability."""

from collections.abc import Callable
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
    address_of: Callable[[str], Address]

    def unpack(self, topic: str, entity: Naming, payload: bytes, arrival: float) -> list[Item]:
        kind, node, device, naming, context = self.address_of(topic)
        message, devices = _parse(payload), self.births.nodes.get(node, {})
        birth = devices.get(device, _UNBORN)
        items: list[Item] = []
        if kind == "BIRTH":
            self.births.note(*node, device, birth := _birth(message))
            items = self._availability_of(topic, Kind.ONLINE)
        elif kind == "DDEATH":
            return self._availability_of(topic, Kind.OFFLINE)
        elif kind == "NDEATH":
            # A will can arrive after the next session's birth.
            if birth.session is not None and _birth(message).session not in (None, birth.session):
                return []
            topics = ("spBv1.0/{}/DDEATH/{}/{}".format(*node, each) for each in {"", *devices})
            return [item for each in topics for item in self._availability_of(each, Kind.OFFLINE)]
        if naming is not None:
            readings = self._readings(topic, message, birth, arrival, kind == "BIRTH")
            for time in sorted(readings):
                items.append((naming, readings[time], context, time * 1000.0 or UNSTAMPED, None))
        return items

    def _availability_of(self, topic: str, said: Kind) -> list[Item]:
        *_, naming, context = self.address_of(topic)
        if naming is None:
            return []
        return [(naming, dict.fromkeys(self.wanted), context, UNSTAMPED, said)]

    def _readings(
        self, topic: str, message: Any, birth: Birth, arrival: float, is_birth: bool
    ) -> dict[int, dict[str, Any]]:
        """By their time in milliseconds. A birth's values are those of its own time."""
        found: dict[int, dict[str, Any]] = {}
        unknown, sent = None, message.timestamp
        for metric in message.metrics[:]:  # quicker than protobuf's own iteration
            given = metric.name
            name = str(given).casefold() if given else birth.names.get(metric.alias)
            if name is None:
                unknown = metric.alias
            elif name in self.wanted:
                value = None
                if not metric.is_null:  # most are floats, and asking which field is set is slow
                    value = metric.double_value or metric.float_value or _value(metric)
                if type(value) is int and (
                    bits := SIGNED_BITS.get(metric.datatype or birth.types.get(name, 0))
                ):
                    value = (value + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)
                time = max(metric.timestamp, sent) if is_birth else metric.timestamp or sent
                found.setdefault(time, {})[name] = value
        if unknown is not None:
            self._lacks_birth(topic, unknown, arrival)
        return found

    def _lacks_birth(self, topic: str, alias: int, arrival: float) -> None:
        group, node = self.address_of(topic).node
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


def address(naming_of: Callable[[str, str, str], Naming | None], topic: str) -> Address:
    _, group, kind, node, device = [*topic.split("/"), ""][:5]
    kind = kind if kind.endswith("DEATH") else kind[1:]  # only a node's death differs
    context = {"group": group, "node": node, "device": device, "name": device or node}
    return Address(kind, (group, node), device, naming_of(group, node, device), context)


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
    named = [(m.name.casefold(), m) for m in message.metrics if isinstance(m.name, str)]
    return Birth(
        {metric.alias: name for name, metric in named if metric.HasField("alias")},
        {name: metric.datatype for name, metric in named if metric.datatype in SIGNED_BITS},
        next((m.long_value or m.int_value for name, m in named if name == "bdseq"), None),
    )
