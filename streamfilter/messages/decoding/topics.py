"""Topic patterns: checking them and matching them."""

import re
from collections.abc import Callable, Iterable
from operator import itemgetter
from typing import Any, Generic, TypeVar
from urllib.parse import quote

from streamfilter.errors import UserError, quoted

T = TypeVar("T")

MAX_TOPIC = 4096
# Brokers may disconnect a client for a control character or a noncharacter in a topic.
_FORBIDDEN = "\x00-\x1f\x7f-\x9f\ud800-\udfff\ufdd0-\ufdef" + "".join(
    chr(plane << 16 | last) for plane in range(17) for last in (0xFFFE, 0xFFFF)
)
_UNSAFE = re.compile(f"[/+#%{_FORBIDDEN}]")
_PLAIN = bytes(code for code in range(128) if not _UNSAFE.match(chr(code)))


def escape(name: str) -> str:
    """A name as one topic level."""
    return _UNSAFE.sub(lambda match: quote(match[0], safe=""), name)


def escape_all(names: list[str]) -> list[str]:
    unusual = "".join(names).encode().translate(None, _PLAIN)
    return list(map(escape, names)) if unusual else names


def varying_level(topics: list[str], level: int) -> list[str]:
    """That level of each topic, if they are alike in all others; or else nothing."""
    levels, joined = topics[0].split("/"), "\0".join(topics)
    before, after = "/".join([*levels[:level], ""]), "/".join(["", *levels[level + 1 :]])
    names = joined[len(before) : len(joined) - len(after)].split(f"{after}\0{before}")
    is_whole = len(names) == len(topics) == joined.count("\0") + 1 and joined.endswith(after)
    return names if is_whole and "/" not in "".join(names) else []


def check_topic(topic: str) -> None:
    if not 0 < len(topic) <= MAX_TOPIC or re.search(f"[{_FORBIDDEN}]", topic):
        raise UserError(f"{quoted(topic)} is empty, too long or holds a control character")


class Pattern:
    """An MQTT filter in which `{name}` captures one level and `{name#}` several."""

    def __init__(self, text: str) -> None:
        check_topic(text)
        if text.startswith("$share/"):
            raise UserError(
                "a shared subscription would split each entity's history; remove $share"
            )
        self.text, self.levels = text, text.split("/")
        self.literals: dict[int, str] = {}  # by position; after `{name#}`, counted from the end
        self.captures: dict[str, slice] = {}
        self.rest: int | None = None  # where the wildcard for several levels is
        wildcards = []
        for index, level in enumerate(self.levels):
            position = index if self.rest is None else index - len(self.levels)
            capture = re.fullmatch(r"\{(\w+)(#?)\}", level)
            wildcard = (capture[2] or "+") if capture else level
            if wildcard == "#":
                if self.rest is not None or (level == "#" and index < len(self.levels) - 1):
                    raise UserError("only one `#` is allowed, and a bare one must come last")
                self.rest = index
            elif wildcard != "+":
                if re.search("[+#{}]", level):
                    raise UserError(f"in {quoted(level)}, a wildcard must be a whole level")
                self.literals[position] = level
            if capture:
                if capture[1] in self.captures:
                    raise UserError(f"{level} is captured twice")
                end = index + 1 - len(self.levels) if wildcard == "#" else position + 1
                self.captures[capture[1]] = slice(position, end or None)
            wildcards.append(wildcard)
        self.subscription = "/".join(wildcards[: None if self.rest is None else self.rest + 1])
        self.wildcards = len(self.levels) - len(self.literals)

    def capture(self, name: str, levels: list[str]) -> str:
        return "/".join(levels[self.captures[name]])

    def example(self, values: dict[str, str]) -> str:
        """A topic that matches, with the given captures."""
        return re.sub(r"\{(\w+)#?\}|[+#]", lambda match: values.get(match[1], "any"), self.text)


class PatternIndex(Generic[T]):
    """Finds what a topic matches, with one look-up for all the patterns of a shape."""

    def __init__(self, entries: Iterable[tuple[Pattern, T]]) -> None:
        shapes: dict[tuple[int, int, tuple[int, ...]], dict[Any, list[T]]] = {}
        for pattern, item in entries:
            depth = len(pattern.levels)
            least, most = (
                depth - (pattern.levels[-1] == "#"),
                depth if pattern.rest is None else 2**16,
            )
            positions = tuple(pattern.literals)
            table = shapes.setdefault((least, most, positions), {})
            table.setdefault(_picker(positions)(pattern.literals), []).append(item)
        self._shapes = [(*shape[:2], _picker(shape[2]), table) for shape, table in shapes.items()]

    def __bool__(self) -> bool:
        return bool(self._shapes)

    def find(self, levels: list[str]) -> list[T]:
        found: list[T] = []
        for least, most, pick, table in self._shapes:
            if least <= len(levels) <= most:
                found += table.get(pick(levels), ())
        return found


def _picker(positions: tuple[int, ...]) -> Callable[[Any], Any]:
    return itemgetter(*positions) if positions else lambda _: None
