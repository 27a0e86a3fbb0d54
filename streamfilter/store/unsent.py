"""Change messages. They are published only once they are stored, and stored until confirmed."""

from collections import deque
from collections.abc import Iterable

from msgspec.msgpack import decode

from streamfilter.store.rows import Delete, Put, Write, put

Message = tuple[str, bytes]


class Unsent:
    def __init__(self, stored: Iterable[Put]) -> None:
        self.waiting: list[Message] = []  # for a commit
        self._committed = [(int(r.key), decode(r.content, type=list[Message])) for r in stored]
        self._last_key = max((key for key, _ in self._committed), default=0)
        self._published: deque[tuple[int, int]] = deque()  # keys, and how many messages end each
        self._count = 0

    @property
    def is_due(self) -> bool:
        """Whether any that have been collected wait to be published."""
        return bool(self._committed)

    def collect(self, confirmed: int) -> list[Write]:
        """`confirmed` counts the messages of this run that the broker has taken, in order."""
        writes: list[Write] = []
        while self._published and self._published[0][1] <= confirmed:
            writes = [Delete("unsent", "key <= ?", (self._published.popleft()[0],))]
        if self.waiting:
            self._last_key += 1
            writes.append(put("unsent", self._last_key, self.waiting))
            self._committed.append((self._last_key, self.waiting))
            self.waiting = []
        return writes

    def release(self) -> list[Message]:
        """Call once what was collected has been written."""
        committed, self._committed = self._committed, []
        for key, messages in committed:
            self._count += len(messages)
            self._published.append((key, self._count))
        return [message for _, messages in committed for message in messages]
