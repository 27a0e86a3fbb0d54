"""Messages with many readings. Each format unpacks its own into items, which are read alike."""

from abc import ABC, abstractmethod
from typing import Any

from streamfilter.engine.events import UNSTAMPED
from streamfilter.errors import quoted
from streamfilter.messages.decoding import payloads
from streamfilter.messages.decoding.inbox import Problem
from streamfilter.messages.decoding.payloads import NOWHERE, Rejected, look_up
from streamfilter.messages.decoding.reader import READING, Naming, Reader

MAX_ITEMS = 20_000

# The entity; the document that has the values, at the input's paths; the context that `entity`,
# `where` and `time` may read; and a stamp and a kind, where the format has its own.
# A named tuple would take several times as long to make.
Item = tuple[Naming, Any, Any, float, int | None]


class PackReader(Reader, ABC):
    is_pack = True

    @abstractmethod
    def unpack(
        self, topic: str, entity: Any, payload: bytes, arrival: float, is_old: bool
    ) -> list[Item]:
        """`entity` is whom the topic names. Raises Rejected if the whole cannot be read."""

    def read_all(self, *_: object) -> bool:
        return False

    def read(
        self,
        topic: str,
        entity: Any,
        payload: bytes,
        retained: bool,
        assured: object,
        arrival: float,
    ) -> None:
        inbox = self.inbox
        self.matched, first, problems = self.matched + 1, len(inbox.entities), len(inbox.problems)
        try:
            items = self.unpack(topic, entity, payload, arrival, retained or inbox.is_delayed)
        except Rejected as rejected:
            items = []
            inbox.problems.append(Problem(rejected.reason, topic, rejected.detail))
        for naming, document, context, own_stamp, own_kind in items:
            try:
                plain = self._shortcut and not own_kind and self._shortcut(document, arrival)
            except ValueError:
                plain = None
            try:
                found = (
                    (self.name_of(naming, context), READING, own_stamp, plain[1])
                    if plain
                    else self.interpret(topic, naming, document, context, arrival)
                )
            except Rejected as rejected:  # alone
                inbox.problems.append(Problem(rejected.reason, topic, rejected.detail))
                continue
            if found:
                name, kind, stamp, values = found
                stamp = own_stamp if stamp != stamp else stamp
                self.add(topic, name, own_kind or kind, stamp, values, retained, assured, arrival)
        if first == len(inbox.entities) and problems == len(inbox.problems):
            self.ignore(topic, payload)
        elif retained:  # it says what is so, and comes again with each connection
            inbox.keep_last_since(first)


def parsed(payload: bytes) -> Any:
    """NOWHERE for an empty one."""
    if len(payload) > payloads.MAX_DEPTH:
        payloads.check_limits(payload)
    text = payload.rstrip(b"\0")
    return payloads.parse_json(text) if text and not text.isspace() else NOWHERE


def check_count(count: int) -> None:
    if count > MAX_ITEMS:
        raise Rejected("too_large", f"{count:,} items; the limit is {MAX_ITEMS:,}")


class EachReader(PackReader):
    def unpack(
        self, topic: str, entity: Naming, payload: bytes, arrival: float, is_old: bool
    ) -> list[Item]:
        source, root = self.input, parsed(payload)
        if (items := look_up(root, source.each or ())) is NOWHERE:
            return []
        if not isinstance(items, dict | list):
            raise Rejected("json", f"`each` needs a list or an object, not {quoted(items)}")
        check_count(len(items))
        # What an item lacks, such as the time, may be given once beside them all.
        wanted = (source.time or (), *source.where, *source.entity_paths.values())
        shared = (
            {path[0]: look_up(root, path[:1]) for path in wanted if path} if source.each else {}
        )
        return [
            (
                entity,
                item,
                shared | (item if type(item) is dict else {}) | {"key": key},
                UNSTAMPED,
                None,
            )
            for key, item in (items.items() if isinstance(items, dict) else enumerate(items))
        ]
