"""A model's states, and the groups that outputs know them by."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

import numpy as np

from streamfilter.errors import UserError, at, quoted
from streamfilter.hmm.values import Vocabulary

MAX_STATES = 1000
T = TypeVar("T")


class States(Vocabulary):
    def __init__(self, names: Sequence[str], groups: Mapping[str, Sequence[str]]) -> None:
        with at("states"):
            if not 1 <= len(names) <= MAX_STATES:
                raise UserError(f"list between 1 and {MAX_STATES:,} states")
            _check_names(names)
            super().__init__("state", names)
        known_as: dict[int, str] = {}
        with at("groups"):
            _check_names(list(groups))
            self._groups = Vocabulary("group", list(groups))
            for group, members in groups.items():
                with at(group):
                    if group in self:
                        raise UserError("is also the name of a state; rename one of them")
                    if not members:
                        raise UserError("needs at least one state")
                    for state in map(self.position, members):
                        if known_as.setdefault(state, group) != group:
                            raise UserError(f"{self.names[state]!r} is in {known_as[state]!r} too")
        shown = [known_as.get(state, name) for state, name in enumerate(self.names)]
        self.published = Vocabulary("state", list(dict.fromkeys(shown)))
        self.group_of = np.array(list(map(self.published.position, shown)))

    @property
    def groups(self) -> dict[str, list[str]]:
        return {g: [self.names[state] for state in self.positions(g)] for g in self._groups.names}

    def mapping(self, values: Sequence[T]) -> dict[str, T]:
        """One value for each state, given once for a group where many of its members agree."""
        keys = list(self.names)
        for group in self._groups.names:
            members = self.positions(group)
            candidates = ([m for m in members if values[m] == values[i]] for i in members[:2])
            if len(alike := max(candidates, key=len)) > 3:
                for state in alike:
                    keys[state] = group
        return dict(zip(keys, values, strict=True))

    def positions(self, name: str) -> list[int]:
        if name in self._groups:
            members: list[int] = np.flatnonzero(
                self.group_of == self.published.position(name)
            ).tolist()
            return members
        return [self.position(name)]


def _check_names(names: Sequence[str]) -> None:
    for name in names:
        if not name.strip() or not name.isprintable():
            raise UserError(f"{quoted(name)} cannot be a state's name")
