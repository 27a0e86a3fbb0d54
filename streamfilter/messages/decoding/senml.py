"""SenML packs in JSON, by RFC 8428."""

import re
from functools import cached_property, lru_cache
from operator import itemgetter
from typing import Annotated, Any

import msgspec

from streamfilter.durations import SECOND
from streamfilter.engine.events import UNSTAMPED
from streamfilter.messages.decoding.named import NamedReader
from streamfilter.messages.decoding.packs import Item, check_count
from streamfilter.messages.decoding.payloads import MAX_DEPTH, Rejected, check_limits
from streamfilter.messages.decoding.reader import Naming

RELATIVE = 2**28  # a time under this many seconds counts from now
VERSION, MOST_DATED = 10, 100_000
Seconds = Annotated[float, msgspec.Meta(ge=-1e12, le=1e12)]


class Record(msgspec.Struct, gc=False):
    bn: str | None = None
    bt: Seconds | None = None
    bv: float | None = None
    bs: float | None = None
    bver: int = VERSION
    n: str = ""
    t: Seconds = 0.0
    v: float | None = None
    vb: bool | None = None
    vs: str | None = None
    s: float | None = None


_decode = msgspec.json.Decoder(list[Record]).decode
_MUST_UNDERSTAND = re.compile(rb'_"\s*:')


@lru_cache(4096)
def _split(name: str) -> tuple[str, str]:
    """Into what names the device, and the last part."""
    device, _, last = re.sub(r"[:/.](?=[^:/.]*$)", "\0", name).rpartition("\0")
    return device, last.casefold()


class SenmlReader(NamedReader):
    @cached_property
    def _dated(self) -> dict[Naming, float]:
        """When an old pack without stamps came. What is sent next must not seem to precede it."""
        return {}

    def unpack(
        self, topic: str, entity: Naming, payload: bytes, arrival: float, is_old: bool
    ) -> list[Item]:
        """One item for each device and time."""
        base_name, base_time, base_value, base_sum = "", 0.0, 0.0, 0.0
        found: dict[tuple[float, str], dict[str, Any]] = {}
        for record in _records(payload):
            base_name = base_name if record.bn is None else record.bn
            base_time = base_time if record.bt is None else record.bt
            base_value = base_value if record.bv is None else record.bv
            base_sum = base_sum if record.bs is None else record.bs
            if record.bver > VERSION:
                raise Rejected("json", f"SenML version {record.bver} is newer than {VERSION}")
            device, name = base_name, record.n.casefold()
            if name not in self.wanted:
                whole = base_name + record.n
                device, name = (
                    (device, whole.casefold()) if whole.casefold() in self.wanted else _split(whole)
                )
            value: Any = record.vs if record.vb is None else record.vb
            if record.v is not None or (value is None and record.s is not None):
                value = base_sum + (record.s or 0) if record.v is None else base_value + record.v
            if name in self.wanted and value is not None:
                found.setdefault((base_time + record.t, device), {})[name] = value
        timed: list[tuple[float, Item]] = []
        earliest = self._dated.pop(entity, 0.0)
        for (time, device), values in found.items():
            moment = stamp = round(time * SECOND) + arrival * (time < RELATIVE)
            if time < RELATIVE:  # counted from now, which says nothing in an old message
                stamp = max(moment, earliest) if time and not is_old else UNSTAMPED
                if is_old and len(self._dated) < MOST_DATED:
                    self._dated[entity] = arrival
            timed.append((moment, (entity, values, {"bn": device.rstrip(":/.")}, stamp, None)))
        timed.sort(key=itemgetter(0))
        return [item for _, item in timed]


def _records(payload: bytes) -> list[Record]:
    if len(payload) > MAX_DEPTH:
        check_limits(payload)
    try:
        records = _decode(payload.rstrip(b"\0") or b"[]")
    except ValueError as error:
        raise Rejected("json", f"is not a SenML pack: {error}") from None
    if b'_"' in payload and _MUST_UNDERSTAND.search(payload):
        raise Rejected("json", "has a field that ends in _, which SenML forbids passing over")
    check_count(len(records))
    return records
