"""Subscriptions that overlap. A broker may send a copy for each, and only one must count."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any
from zlib import crc32

from streamfilter.messages.decoding.topics import Pattern, PatternIndex

_LARGEST_ID = 2**28 - 1
_END = None  # the key under which a branch has the subscription that ends there


class Overlaps:
    """With MQTT 5, each copy says which subscription it is for. The oldest one's counts."""

    def __init__(self, oldest_first: Sequence[str], earlier: Sequence[str] = ()) -> None:
        """A backlog may still have copies for those of `earlier` that have since been dropped."""
        self._earlier = Overlaps(earlier) if earlier else None
        self._staying = set(oldest_first).intersection(earlier)
        tree = _Tree(oldest_first)
        shared = [name for name in oldest_first if set(tree.overlapping(name)) - {name}]
        # Made of the name, so that it means the same in a backlog from an earlier run.
        self.ids = {name: crc32(name.encode()) % _LARGEST_ID + 1 for name in shared}
        self._index = PatternIndex((Pattern(name), (age, name)) for age, name in enumerate(shared))
        self._known = set(self.ids.values())

    def __bool__(self) -> bool:
        return bool(self.ids or self._earlier)

    def is_spare(self, topic: str, ids: list[int]) -> bool:
        levels = topic.split("/")
        if ids and self._known.issuperset(ids):
            matches = self._index.find(levels)
            return bool(matches) and self.ids[min(matches)[1]] not in ids
        if not (ids and self._earlier and self._earlier._known.issuperset(ids)):
            return False
        matches = self._earlier._index.find(levels)
        staying = [self._earlier.ids[name] for _, name in sorted(matches) if name in self._staying]
        return staying[0] not in ids if staying else self._earlier.is_spare(topic, ids)


def merged(subscriptions: Iterable[str], *, widen: bool) -> list[str]:
    """Without those that lie within another. With `widen`, any that overlap become one."""
    tree, kept = _Tree([]), dict[str, None]()
    for name in dict.fromkeys(subscriptions):
        while other := next(
            (
                other
                for other in tree.overlapping(name)
                if other in kept and (widen or _union(name, other) in (name, other))
            ),
            None,
        ):
            del kept[other]
            name = _union(name, other)
        kept[name] = None
        tree.add(name)
    return list(kept)


class _Tree:
    """Subscriptions by their levels, so that thousands need not be compared in pairs."""

    def __init__(self, names: Iterable[str]) -> None:
        self._root: dict[str | None, Any] = {}
        for name in names:
            self.add(name)

    def add(self, name: str) -> None:
        branch = self._root
        for level in name.split("/"):
            branch = branch.setdefault(level, {})
        branch[_END] = name

    def overlapping(self, name: str) -> Iterator[str]:
        levels, ways = name.split("/"), [(self._root, 0)]
        while ways:
            branch, depth = ways.pop()
            level = levels[depth] if depth < len(levels) else _END
            ends = [branch.get("#", {}), branch if level in (_END, "#") else {}]
            for end in ends:  # a wildcard does not match a first level that begins with $
                if _END in end and end[_END].startswith("$") == name.startswith("$"):
                    yield end[_END]
            if level is not _END:
                keys = [k for k in branch if k is not _END] if level in ("+", "#") else [level, "+"]
                ways += [(branch[key], depth + (level != "#")) for key in keys if key in branch]


def _union(first: str, second: str) -> str:
    levels: list[str] = []
    for a, b in zip(first.split("/"), second.split("/"), strict=False):
        if "#" in (a, b):
            return "/".join([*levels, "#"])
        levels.append(a if a == b else "+")
    return "/".join(levels if first.count("/") == second.count("/") else [*levels, "#"])
