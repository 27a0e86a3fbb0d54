"""Formats in which values have names, and not paths."""

from typing import Any

from streamfilter.hmm.model import Hmm
from streamfilter.messages.decoding.inbox import Inbox
from streamfilter.messages.decoding.inputs import Input
from streamfilter.messages.decoding.packs import PackReader
from streamfilter.messages.decoding.payloads import Path


class NamedReader(PackReader):
    """Its items' documents map each name, in lower case, to its value."""

    def __init__(self, source: Input, paths: dict[str, Path], model: Hmm, inbox: Inbox) -> None:
        names: dict[str, Any] = {sensor: (".".join(p).casefold(),) for sensor, p in paths.items()}
        super().__init__(source, names, model, inbox)
        self.wanted = {name for (name,) in names.values()}
