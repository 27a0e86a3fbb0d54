"""One input's payloads to events."""

import struct
from collections.abc import Callable
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np

from streamfilter.engine.events import ABSENT, LIVE, OFFLINE, ONLINE, UNSTAMPED, VALUES, Readings
from streamfilter.errors import quoted
from streamfilter.hmm.model import Hmm
from streamfilter.hmm.sensors.boolean import TRUTH
from streamfilter.hmm.values import BadValue, word
from streamfilter.messages import payloads
from streamfilter.messages.inputs import Input
from streamfilter.messages.payloads import MAX_DEPTH, NOWHERE, Path, Rejected, follow
from streamfilter.messages.stamps import parse_stamp

MAX_NAME = 256  # characters in an entity's name
_AVAILABLE = {"online": 1.0, "offline": 0.0} | TRUTH

# An entity's name; or, where the payload has a part of it, the template with its captures filled.
Naming = str | tuple[str, ...]


class Inbox:
    """One filter's share of a batch."""

    def __init__(self, width: int) -> None:
        self.width = VALUES + width
        self.topics: list[str] = []
        self.entities: list[str] = []
        self.events = bytearray()
        self.problems: list[tuple[str, str, str]] = []  # reason, topic, detail
        self.ignored = 0

    def take(self) -> tuple[Readings, list[str]]:
        """The readings so far and the topic of each."""
        events = np.frombuffer(self.events).reshape(-1, self.width)
        taken = Readings(self.entities, events), self.topics
        self.topics, self.entities, self.events = [], [], bytearray()
        return taken


class Reader:
    def __init__(self, source: Input, paths: dict[str, Path], model: Hmm, inbox: Inbox) -> None:
        self.input, self.inbox = source, inbox
        self._fields = [(model.channels[name], path) for name, path in paths.items()]
        self._absent = [ABSENT] * model.width
        self._pack = struct.Struct(f"{inbox.width}d").pack
        self._empty = self._pack(UNSTAMPED, LIVE, *self._absent)
        self._shortcut = self._make_shortcut()

    def read(self, topic: str, entity: Naming, payload: bytes, kind: int, arrival: float) -> None:
        inbox = self.inbox
        try:
            if len(payload) > MAX_DEPTH:
                payloads.check_limits(payload)
            event = None
            if self._shortcut and kind == LIVE:
                try:
                    event = self._shortcut(payload, arrival)
                except ValueError:
                    event = None
            if event is None:
                entity, event = self._read_anything(topic, entity, payload, kind, arrival)
            if event is None:
                inbox.ignored += 1
                return
            if not 0 < len(entity) <= MAX_NAME:
                raise Rejected("entity", f"a name must have 1 to {MAX_NAME} characters")
        except Rejected as rejected:
            inbox.problems.append((rejected.reason, topic, rejected.detail))
            return
        inbox.topics.append(topic)
        inbox.entities.append(entity)  # type: ignore[arg-type]
        inbox.events += event

    def _read_anything(
        self, topic: str, entity: Naming, payload: bytes, kind: int, arrival: float
    ) -> tuple[Naming, bytes | None]:
        source = self.input
        if not payload or payload.isspace():
            return entity, None
        document = None
        if source.is_bare:
            document = payloads.parse_bare(payload)
        elif self._fields or source.where or source.time or source.entity_paths:
            document = payloads.parse_json(payload)
            if not isinstance(document, dict | list):
                raise Rejected("json", f"{quoted(payload)} is not an object; is `sensor` missing?")
        for path, wanted in source.where.items():
            if not _is_among(follow(document, path), wanted):
                return entity, None

        values, problems = self._absent.copy(), []
        if source.is_availability:
            kind = _availability(document)
        for channel, path in self._fields:
            if (raw := follow(document, path)) is NOWHERE:
                continue
            try:
                value = 0.0 if source.is_availability else channel.parse(raw)
            except BadValue as error:
                problems.append(Rejected("value", f"{channel.name}: {error}"))
                continue
            column = channel.column
            values[column : column + channel.width] = (
                value if type(value) is list else [value] * channel.width
            )
        is_empty = self._fields and values == self._absent
        last = problems.pop() if is_empty and problems else None
        self.inbox.problems += [(problem.reason, topic, problem.detail) for problem in problems]
        if last:
            raise last
        if is_empty:
            return entity, None
        if not isinstance(entity, str):
            entity = self._name(entity, document)
        stamp = self._stamp(follow(document, source.time), arrival) if source.time else UNSTAMPED
        return entity, self._pack(stamp, kind, *values)

    def _name(self, template: tuple[str, ...], document: Any) -> str:
        parts = list(template)
        for i in range(1, len(parts), 2):
            if (path := self.input.entity_paths.get(self.input.template[i])) is None:
                continue
            part = follow(document, path)
            if (part is NOWHERE or part is None) and parts[i].endswith("?"):
                part = ""
            if not isinstance(part, str | int | float):
                raise Rejected("entity", f"the payload has no `{parts[i]}` to name the entity by")
            parts[i] = part if isinstance(part, str) else word(part)
        return "".join(parts).encode(errors="replace").decode()

    def _stamp(self, raw: Any, arrival: float) -> float:
        if raw is NOWHERE:
            raise Rejected("time", f"the payload has no `{'.'.join(self.input.time or ())}`")
        try:
            return parse_stamp(raw, self.input.zone, arrival)
        except BadValue as error:
            raise Rejected("time", str(error)) from None

    def _make_shortcut(self) -> Callable[[bytes, float], bytes | None] | None:
        """Read payloads whose values need no parsing in one typed pass; decline all others."""
        source, pack, empty = self.input, self._pack, self._empty
        leaves: dict[Path, tuple[Any, Any]] = {
            path: (channel.native, ABSENT) for channel, path in self._fields
        }
        if (
            not self._fields
            or any(channel.native is None for channel, _ in self._fields)
            or len(leaves) < len(self._fields)
            or source.time in leaves
            or source.is_availability
            or source.where
            or source.entity_paths
        ):
            return None
        if source.is_bare:
            return self._bare_shortcut()
        if source.time:
            leaves[source.time] = (int | float | str, "")
        try:
            constants = {"stamp": UNSTAMPED, "kind": LIVE, "absent": ABSENT}
            decode, attributes = payloads.typed_decoder(leaves, constants)
        except ValueError:
            return None
        columns = ["absent"] * len(self._absent)
        for channel, path in self._fields:
            columns[channel.column] = attributes[path]
        fields = attrgetter("stamp", "kind", *columns)

        def unstamped(payload: bytes, arrival: float) -> bytes | None:
            event = pack(*fields(decode(payload)))
            return None if event == empty else event

        if not source.time:
            return unstamped
        stamp_of, zone, nothing = attrgetter(attributes[source.time]), source.zone, empty[8:]
        rest = attrgetter("kind", *columns)

        def stamped(payload: bytes, arrival: float) -> bytes | None:
            document = decode(payload)
            event = pack(parse_stamp(stamp_of(document), zone, arrival), *rest(document))
            return None if event.endswith(nothing) else event

        return stamped

    def _bare_shortcut(self) -> Callable[[bytes, float], bytes]:
        ((channel, _),) = self._fields
        decode, pack = msgspec.json.Decoder(channel.native).decode, struct.Struct("d").pack
        start = 8 * (VALUES + channel.column)
        before, after = self._empty[:start], self._empty[start + 8 :]
        return lambda payload, _: before + pack(decode(payload)) + after


def _is_among(found: Any, wanted: set[str]) -> bool:
    return any(
        item is not NOWHERE and not isinstance(item, dict | list) and word(item) in wanted
        for item in (found if isinstance(found, list) else [found])
    )


def _availability(document: Any) -> int:
    said = document.get("state") if isinstance(document, dict) else document
    available = None if isinstance(said, dict | list) else _AVAILABLE.get(word(said))
    if available is None:
        raise Rejected("value", f"{quoted(document)} is neither online nor offline")
    return ONLINE if available else OFFLINE
