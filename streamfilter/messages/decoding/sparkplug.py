"""Sparkplug B: births name the metrics, data has their values, and deaths are availability."""

from collections.abc import Callable, Iterator
from typing import Any

from streamfilter.durations import MINUTE
from streamfilter.engine.events import UNSTAMPED, Kind
from streamfilter.messages.decoding.births import MAX_BIRTHS, Birth, Births
from streamfilter.messages.decoding.inbox import Problem
from streamfilter.messages.decoding.named import NamedReader
from streamfilter.messages.decoding.packs import Item, check_count
from streamfilter.messages.decoding.payloads import MAX_PAYLOAD, Rejected
from streamfilter.messages.decoding.reader import Naming
from streamfilter.messages.decoding.sparkplug_schema import BOOLEAN, SIGNED_BITS, payload_type

TYPES = {"NBIRTH", "NDATA", "NDEATH", "DBIRTH", "DDATA", "DDEATH"}
BETWEEN_REQUESTS = MINUTE
_UNBORN = Birth({}, {}, None)


class SparkplugReader(NamedReader):
    births: Births
    naming_of: Callable[[str, str, str], Naming | None]  # None if the input is not for that device

    def unpack(self, topic: str, entity: Naming, payload: bytes, arrival: float) -> Iterator[Item]:
        _, group, kind, node, device = [*topic.split("/"), ""][:5]
        message, devices = _parse(payload), self.births.nodes.get((group, node), {})
        if kind.endswith("BIRTH"):
            self.births.note(group, node, device, birth := _birth(message))
        else:
            birth = devices.get(device, _UNBORN)
        # A will can arrive after the next session's birth.
        if (
            kind == "NDEATH"
            and _birth(message).session not in (None, birth.session)
            and birth.session is not None
        ):
            return
        for each in {"", *devices} if kind == "NDEATH" else (device,):
            if (naming := self.naming_of(group, node, each)) is None:
                continue
            context = {"group": group, "node": node, "device": each, "name": each or node}
            if not kind.endswith("DATA"):
                said = Kind.ONLINE if kind.endswith("BIRTH") else Kind.OFFLINE
                yield Item(naming, dict.fromkeys(self.wanted), context, UNSTAMPED, said)
            if not kind.endswith("DEATH"):
                readings = self._readings(topic, message, birth, arrival, kind.endswith("BIRTH"))
                for time in sorted(readings):
                    yield Item(naming, readings[time], context, time * 1000.0 or UNSTAMPED)

    def _readings(
        self, topic: str, message: Any, birth: Birth, arrival: float, is_birth: bool
    ) -> dict[int, dict[str, Any]]:
        """By their time in milliseconds. A birth's values are those of its own time."""
        found: dict[int, dict[str, Any]] = {}
        unknown, sent = None, message.timestamp
        for metric in message.metrics:
            name = str(metric.name).casefold() if metric.name else birth.names.get(metric.alias)
            if name is None:
                unknown = metric.alias
            elif name in self.wanted:
                field = metric.WhichOneof("value")
                value = None if metric.is_null or not field else getattr(metric, field)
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
        _, group, _, node, *_ = topic.split("/")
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


def _parse(payload: bytes) -> Any:
    if len(payload) > MAX_PAYLOAD:
        raise Rejected("too_large", f"{len(payload):,} bytes; the limit is {MAX_PAYLOAD:,}")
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
