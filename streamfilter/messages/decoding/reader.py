"""One input's payloads to events."""

import struct
from typing import Any

import numpy as np

from streamfilter.engine.events import ABSENT, LIVE, OFFLINE, ONLINE, UNSTAMPED, VALUES, Readings
from streamfilter.errors import quoted
from streamfilter.hmm.model import Hmm
from streamfilter.hmm.sensors.boolean import TRUTH
from streamfilter.hmm.values import BadValue, word
from streamfilter.messages.decoding import payloads
from streamfilter.messages.decoding.inputs import Input
from streamfilter.messages.decoding.payloads import MAX_DEPTH, NOWHERE, Path, Rejected, look_up
from streamfilter.messages.decoding.shortcut import make_shortcut
from streamfilter.messages.decoding.stamps import parse_stamp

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
        self._shortcut = make_shortcut(source, self._fields, model.width)

    def read(self, topic: str, entity: Naming, payload: bytes, kind: int, arrival: float) -> None:
        inbox = self.inbox
        try:
            if len(payload) > MAX_DEPTH:
                payloads.check_limits(payload)
            event = None
            if self._shortcut and kind == LIVE:
                try:  # not `suppress`, which would cost as much as the shortcut saves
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
            if not _is_among(look_up(document, path), wanted):
                return entity, None

        values, problems = self._absent.copy(), []
        if source.is_availability:
            kind = _availability(document)
        for channel, path in self._fields:
            if (raw := look_up(document, path)) is NOWHERE:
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
        stamp = self._stamp(look_up(document, source.time), arrival) if source.time else UNSTAMPED
        return entity, self._pack(stamp, kind, *values)

    def _name(self, template: tuple[str, ...], document: Any) -> str:
        parts = list(template)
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

    def _stamp(self, raw: Any, arrival: float) -> float:
        if raw is NOWHERE:
            raise Rejected("time", f"the payload has no `{'.'.join(self.input.time or ())}`")
        try:
            return parse_stamp(raw, self.input.zone, arrival)
        except BadValue as error:
            raise Rejected("time", str(error)) from None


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
