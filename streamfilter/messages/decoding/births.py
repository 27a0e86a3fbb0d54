"""What Sparkplug's births have said. They are not retained, so it has to be stored."""

from collections.abc import Iterable

import msgspec

MAX_BIRTHS = 1_000_000


class Birth(msgspec.Struct):
    names: dict[int, str]  # by alias
    types: dict[str, int]  # by name
    session: int | None  # bdSeq


class Births:
    def __init__(self, stored: Iterable[tuple[str, Birth]] = ()) -> None:
        """Each is under its group, node and device, with slashes between; a node has no device."""
        self.nodes: dict[tuple[str, str], dict[str, Birth]] = {}
        self._count = 0
        self.unsaved: dict[str, Birth] = {}
        self.asked_at: dict[tuple[str, str], float] = {}
        self.requests: list[tuple[str, bytes]] = []  # for a rebirth, to be published
        for key, birth in stored:
            group, node, device = key.split("/")
            self.note(group, node, device, birth)
        self.unsaved = {}

    def note(self, group: str, node: str, device: str, birth: Birth) -> None:
        before = self.nodes.get((group, node), {}).get(device)
        if birth != before and (before or self._count < MAX_BIRTHS):
            self.nodes.setdefault((group, node), {})[device] = birth
            self.unsaved[f"{group}/{node}/{device}"] = birth
            self._count += before is None
