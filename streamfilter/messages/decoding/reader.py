"""One input's payloads to events."""

import struct
from collections.abc import Sequence
from itertools import repeat
from typing import Any

from streamfilter.durations import HOUR
from streamfilter.engine.events import ABSENT, UNSTAMPED, Event, Kind, pack_event
from streamfilter.engine.screening import MAX_AHEAD
from streamfilter.errors import quoted
from streamfilter.hmm.model import Hmm
from streamfilter.hmm.values import MISSING, BadValue, word
from streamfilter.messages.decoding import payloads
from streamfilter.messages.decoding.inbox import Inbox, Problem
from streamfilter.messages.decoding.inputs import Input
from streamfilter.messages.decoding.payloads import MAX_DEPTH, NOWHERE, Path, Rejected, look_up
from streamfilter.messages.decoding.shortcut import make_shortcut
from streamfilter.messages.decoding.stamps import parse_stamp
from streamfilter.zones import repeated_hours

MAX_NAME = 256  # characters in an entity's name
READING = int(Kind.READING)

# An entity's name; or, where the payload has a part of it, the template with its captures filled.
Naming = str | tuple[str, ...]


class Reader:
    is_pack = False

    def __init__(self, source: Input, paths: dict[str, Path], model: Hmm, inbox: Inbox) -> None:
        self.input, self.inbox = source, inbox
        self._fields = [(model.channels[name], path) for name, path in paths.items()]
        self._absent = [ABSENT] * model.width
        self._pack = struct.Struct(f"{model.width}d").pack
        self._shortcut = make_shortcut(source, self._fields, model.width, is_parsed=self.is_pack)
        self.purpose = source.pattern.text, *paths.items()  # by which its counts outlast a reload
        self.matched = self.ignored = 0
        self.last_ignored = "", b""
        self._repeated_hours = repeated_hours(source.zone) if source.time else set()
        self._ambiguous: dict[str, float] = {}  # each entity's last stamp in such an hour

    def read(
        self,
        topic: str,
        entity: Any,
        payload: bytes,
        retained: bool,
        assured: object,
        arrival: float,
    ) -> None:
        """`entity` is a Naming."""
        inbox, found, kind = self.inbox, None, READING
        self.matched += 1
        try:
            if len(payload) > MAX_DEPTH:
                payloads.check_limits(payload)
            if self._shortcut:
                try:  # not `suppress`, which would cost as much as the shortcut saves
                    found = self._shortcut(payload, arrival)
                except ValueError:
                    found = None
            if found and not (self._repeated_hours and found[0] // HOUR in self._repeated_hours):
                stamp, values = found
            elif anything := self._read_anything(topic, entity, payload, arrival):
                entity, kind, stamp, values = anything
            else:
                self.ignore(topic, payload)
                return
        except Rejected as rejected:
            inbox.problems.append(Problem(rejected.reason, topic, rejected.detail))
            return
        self.add(topic, entity, kind, stamp, values, retained, assured, arrival)

    def read_all(
        self,
        topics: Sequence[str],
        entities: Sequence[Any],
        contents: Sequence[bytes],
        assured: Sequence[object],
        arrival: float,
    ) -> bool:
        """Live messages, if the shortcut takes every one. If not, it has done nothing."""
        if not self._shortcut or max(map(len, contents)) > MAX_DEPTH:
            return False
        try:
            found: Any = list(map(self._shortcut, contents, repeat(arrival)))
        except ValueError:
            return False
        if not (all(found) and all(entities)) or max(map(len, entities)) > MAX_NAME:
            return False
        stamps, values = zip(*found, strict=True)
        if self._repeated_hours and self._repeated_hours & {stamp // HOUR for stamp in stamps}:
            return False
        events: Any = Event.table(
            len(topics),
            stamp=stamps,
            arrival=arrival,
            assured=all(assured) or list(map(bool, assured)),
        )
        inbox, self.matched = self.inbox, self.matched + len(topics)
        inbox.topics += topics
        inbox.entities += entities
        inbox.events += events.tobytes()
        inbox.values += b"".join(values)
        return True

    def add(
        self,
        topic: str,
        entity: str,
        kind: int,
        stamp: float,
        values: bytes,
        retained: bool,
        assured: object,
        arrival: float,
    ) -> None:
        inbox = self.inbox
        if not 0 < len(entity) <= MAX_NAME:
            inbox.problems.append(
                Problem("entity", topic, f"a name must have 1 to {MAX_NAME} characters")
            )
            return
        inbox.topics.append(topic)
        inbox.entities.append(entity)
        undated = retained and stamp != stamp and kind == READING
        inbox.events += pack_event(stamp, arrival, kind, assured, retained, undated, False, 0)
        inbox.values += values

    def ignore(self, topic: str, payload: bytes) -> None:
        self.inbox.ignored += 1
        self.ignored, self.last_ignored = self.ignored + 1, (topic, payload[:300])

    def _read_anything(
        self, topic: str, entity: Naming, payload: bytes, arrival: float
    ) -> tuple[str, int, float, bytes] | None:
        source, payload = self.input, payload.rstrip(b"\0")  # as C ends its strings
        if not payload or payload.isspace():
            return None
        document = None
        if source.is_bare:
            document = payloads.parse_bare(payload)
        elif self._fields or source.where or source.time or source.entity_paths:
            document = payloads.parse_json(payload)
            if not isinstance(document, dict | list):
                raise Rejected("json", f"{quoted(payload)} is not an object; is `sensor` missing?")
        return self.interpret(topic, entity, document, document, arrival)

    def interpret(
        self, topic: str, entity: Naming, document: Any, context: Any, arrival: float
    ) -> tuple[str, int, float, bytes] | None:
        """The values are in `document`, and whatever else the input reads is in `context`."""
        source = self.input
        for path, wanted in source.where.items():
            if not _is_among(look_up(context, path), wanted):
                return None
        kind = self._availability(document) if source.is_availability else READING
        values = self._values(topic, document)
        if self._fields and values == self._absent:
            return None
        name = self.name_of(entity, context)
        stamp = (
            self._stamp(look_up(context, source.time), name, arrival) if source.time else UNSTAMPED
        )
        return name, kind, stamp, self._pack(*values)

    def _availability(self, document: Any) -> int:
        said = document.get("state") if isinstance(document, dict) else document
        available = (
            None if isinstance(said, dict | list) else self.input.availability.get(word(said))
        )
        if available is None:
            raise Rejected("value", f"{quoted(document)} is neither online nor offline")
        if self.input.is_gateway:
            return Kind.REACHABLE if available else Kind.UNREACHABLE
        return Kind.ONLINE if available else Kind.OFFLINE

    def _values(self, topic: str, document: Any) -> list[float]:
        """A bad field is rejected alone. If that leaves nothing, it rejects the message."""
        values, problems = self._absent.copy(), []
        for channel, path in self._fields:
            if (raw := look_up(document, path)) is NOWHERE:
                continue
            try:
                value = MISSING if self.input.is_availability else channel.parse(_readable(raw))
            except BadValue as error:
                problems.append(Problem("value", topic, f"{channel.name}: {error}"))
                if not channel.sensor.hold:
                    continue
                value = MISSING  # whatever it says, it is no longer the value that is held
            column = channel.column
            values[column : column + channel.width] = (
                value if type(value) is list else [value] * channel.width
            )
        last = problems.pop() if problems and values == self._absent else None
        self.inbox.problems += problems
        if last:
            raise Rejected(last.reason, last.detail)
        return values

    def name_of(self, naming: Naming, document: Any) -> str:
        if isinstance(naming, str):
            return naming
        parts = list(naming)
        for i in range(1, len(parts), 2):
            if (path := self.input.entity_paths.get(self.input.template[i])) is None:
                continue
            part = look_up(document, path)
            if (part is NOWHERE or part is None) and parts[i].endswith("?"):
                part = ""
            if not isinstance(part, str | int | float):
                raise Rejected("entity", f"the payload has no `{parts[i]}` to name the entity by")
            parts[i] = part if isinstance(part, str) else word(part)
        return "".join(parts).encode(errors="replace").decode()

    def _stamp(self, raw: Any, entity: str, arrival: float) -> float:
        if raw is NOWHERE:
            raise Rejected("time", f"the payload has no `{'.'.join(self.input.time or ())}`")
        try:
            stamp = parse_stamp(raw, self.input.zone, arrival)
            if stamp // HOUR in self._repeated_hours:  # in a backlog, only the order tells which
                first, before = parse_stamp(raw, self.input.zone, 0), self._ambiguous.get(entity, 0)
                if abs(stamp - arrival) > MAX_AHEAD:
                    stamp = parse_stamp(raw, self.input.zone, before * (before < first + 2 * HOUR))
                self._ambiguous[entity] = stamp
            return stamp
        except BadValue as error:
            raise Rejected("time", str(error)) from None


def _readable(raw: Any) -> Any:
    if isinstance(raw, bytes):
        raise BadValue(f"{quoted(raw)} is neither text nor JSON")
    return raw


def _is_among(found: Any, wanted: set[str]) -> bool:
    return any(
        item is not NOWHERE and not isinstance(item, dict | list) and word(item) in wanted
        for item in (found if isinstance(found, list) else [found])
    )
