"""QoS 1 messages waiting for room in the broker's window."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from itertools import count
from typing import Any

Message = tuple[str, bytes, bool]  # topic, payload, retain
MAX_QUEUED_BYTES = 64 * 2**20


class Outbox:
    def __init__(self, uncleared: list[str]) -> None:
        self._waiting: OrderedDict[Hashable, Message] = OrderedDict()
        self._flying: dict[int, tuple[Hashable, Message]] = {}
        self._refused: dict[Hashable, Message] = {}
        self._newest: dict[Hashable, Message] = {}  # of each retained topic, until it is confirmed
        self._serial = count()
        self._owed = OrderedDict[Any, None]()  # what `owe` took, under minus its number
        self._owed_count = 0
        self.queued_bytes = 0  # of the messages that are not merged
        # Nothing else remembers a forgotten entity, so its topics are stored until they are clear.
        self._uncleared: set[str] = set()
        self.uncleared_changes: dict[str, bool] = {}
        for topic in uncleared:
            self.retain(topic, b"")

    def __len__(self) -> int:
        return len(self._waiting) + len(self._flying)

    def is_waiting(self, topic: str) -> bool:
        return topic in self._waiting

    def is_flying_with(self, text: str) -> bool:
        return any(text in message[0] for _, message in self._flying.values())

    def retain(self, topic: str, payload: bytes) -> None:
        """Replaces whatever is still waiting for that topic."""
        self._waiting[topic] = self._newest[topic] = (topic, payload, True)
        self._refused.pop(topic, None)
        if not payload:
            self._waiting.move_to_end(topic)  # behind any queued message that it must erase
            self._uncleared.add(topic)
            self.uncleared_changes[topic] = True
        elif topic in self._uncleared:
            self._settle(topic)

    def cancel_clearing(self, topics: list[str]) -> None:
        for topic in self._uncleared.intersection(topics):
            self._withdraw(topic)
            self._settle(topic)

    def queue(self, topic: str, payload: bytes, retain: bool) -> bool:
        """Returns whether there was room."""
        if self.queued_bytes > MAX_QUEUED_BYTES:
            return False
        self._waiting[next(self._serial)] = (topic, payload, retain)
        self.queued_bytes += len(payload)
        return True

    def owe(self, topic: str, payload: bytes) -> None:
        """As `queue`, but it is never dropped, and `repaid` tells when it has been confirmed."""
        self._owed_count += 1
        self._waiting[-self._owed_count] = (topic, payload, False)
        self._owed[-self._owed_count] = None
        self.queued_bytes += len(payload)

    @property
    def repaid(self) -> int:
        """How many of those, counted from the first, are done with."""
        return -next(iter(self._owed)) - 1 if self._owed else self._owed_count

    def send(self, window: int, send: Callable[[str, bytes, bool], int | None]) -> None:
        """`send` returns the packet id, or None if no confirmation will come."""
        while self._waiting and len(self._flying) < window:
            key, message = self._waiting.popitem(last=False)
            packet_id = send(*message)
            if packet_id is None:
                self._done(key, message)
            else:
                self._flying[packet_id] = key, message

    def confirm(self, packet_id: int, *, refused: bool = False) -> str:
        """Returns the message's topic."""
        if packet_id not in self._flying:
            return ""
        key, message = self._flying.pop(packet_id)
        if refused and self._newest.get(key) is message and message[2]:
            self._refused[key] = message
        else:
            self._done(key, message)
        return message[0]

    def retry_refused(self) -> None:
        self._waiting |= self._refused
        self._refused.clear()

    def send_once(self, topic: str, payload: bytes) -> None:
        """Ahead of all that waits, and on this connection only."""
        self._waiting[topic] = self._newest[topic] = (topic, payload, False)
        self._waiting.move_to_end(topic, last=False)

    def recall(self) -> None:
        """The connection is gone: what was unconfirmed goes first on the next.

        But not a retained value. It may have been worked out when nothing could be heard any more,
        and whatever is true is published again.
        """
        for key, message in reversed(self._flying.values()):
            if key != message[0] or self._newest.get(key) is message:
                self._waiting[key] = message
                self._waiting.move_to_end(key, last=False)
        self._flying.clear()
        for topic in [topic for topic, (_, payload, _) in self._newest.items() if payload]:
            self._withdraw(topic)

    def _withdraw(self, topic: Hashable) -> None:
        for messages in (self._waiting, self._refused, self._newest):
            messages.pop(topic, None)

    def _done(self, key: Hashable, message: Message) -> None:
        topic, payload, _ = message
        if key != topic:
            self.queued_bytes -= len(payload)
            self._owed.pop(key, None)
        elif self._newest.get(topic) is message:
            del self._newest[topic]
            if topic in self._uncleared:
                self._settle(topic)

    def _settle(self, topic: str) -> None:
        self._uncleared.remove(topic)
        self.uncleared_changes[topic] = False
