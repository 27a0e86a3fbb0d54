"""What the store knows of a filter, beside its entities."""

import msgspec

from streamfilter.engine.layout import Layout
from streamfilter.messages.publishing.destination import Destination


class Entry(msgspec.Struct):
    layout: Layout
    destination: Destination | None  # None once the config has dropped it and its topics are clear
    topics: list[str] = []  # that its inputs listen to
    dropped_at: float = 0.0
    former_states: list[str] = []  # that Home Assistant may still have sensors for
    owners: dict[str, list[str]] = {}  # of each topic that can feed only those entities
