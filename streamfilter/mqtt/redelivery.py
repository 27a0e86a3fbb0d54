"""Telling a message that the broker sends again from one that only looks the same."""

from collections import Counter, deque
from itertools import compress
from zlib import crc32

import msgspec

from streamfilter.mqtt.link import Batch

PACKET_IDS = 65535
LONGEST_TOPIC = 256  # characters that are kept of each


class Group(msgspec.Struct, array_like=True, gc=False):
    """The QoS 1 deliveries of one commit."""

    number: int
    ids: list[int] = []
    topics: list[str] = []
    checksums: list[int] = []


class Deliveries:
    """A group is kept until the broker is known to have its acknowledgements."""

    def __init__(self, stored: list[bytes]) -> None:
        self._groups = deque(msgspec.msgpack.decode(blob, type=Group) for blob in stored)
        self._kept = sum(len(group.ids) for group in self._groups)
        self._open = Group(self._groups[-1].number + 1 if self._groups else 1)
        self.dropped_through = 0  # the store may drop the groups up to this number
        # What an earlier connection took, and this one may be sent again.
        self.expected: set[tuple[int, str, int]] = set()
        self._stragglers: set[tuple[int, str, int]] = set()  # NATS sends them after new ones
        self._first_of_connection, self._delivered = self._open.number, 0
        # Where the broker numbers them afresh, the same without their ids.
        self._renumbered: Counter[tuple[str, int]] | None = None

    @property
    def closed_through(self) -> int:
        return self._open.number - 1

    def on_connect(self, session_present: bool) -> None:
        self._renumbered, self._first_of_connection = None, self._open.number
        if session_present:
            self.expected = {
                (packet_id, topic[-LONGEST_TOPIC:], checksum)
                for group in (*self._groups, self._open)
                for packet_id, topic, checksum in zip(
                    group.ids, group.topics, group.checksums, strict=True
                )
            }
        else:
            self.expected, self._open = set(), Group(self._open.number)
            self.prove(self.closed_through)
        self._stragglers, self._delivered = set(self.expected), 0

    def admit(self, batch: Batch) -> tuple[Batch, list[int]]:
        """Note a batch. Returns it without redeliveries, and all the ids to acknowledge."""
        ids, topics, payloads = batch.ids, batch.topics, batch.payloads
        if not all(ids):
            topics, payloads = list(compress(topics, ids)), list(compress(payloads, ids))
        confirmed = list(filter(None, ids))
        self._delivered += len(confirmed)
        if self._delivered > PACKET_IDS // 2:  # soon their ids come round again
            self._stragglers.clear()
        if any(batch.duplicate):
            batch = self._without_repeats(batch)
        elif confirmed:  # a broker sends all redeliveries first
            self.expected.clear()
        self._open.ids += confirmed
        is_short = max(map(len, topics), default=0) <= LONGEST_TOPIC
        self._open.topics += topics if is_short else [topic[-LONGEST_TOPIC:] for topic in topics]
        self._open.checksums += map(crc32, payloads)
        return batch, confirmed

    def _without_repeats(self, batch: Batch) -> Batch:
        """Some brokers also send again on a live connection, if the acknowledgement is slow."""
        groups = (g for g in (*self._groups, self._open) if g.number >= self._first_of_connection)
        live = {each for g in groups for each in zip(g.ids, g.topics, g.checksums, strict=True)}
        is_new = []
        for topic, payload, _, packet_id, duplicate in zip(*batch[:5], strict=True):
            delivery = (packet_id or 0, topic[-LONGEST_TOPIC:], crc32(payload))
            is_new.append(not (duplicate and (delivery in live or self._was_expected(delivery))))
            live.add(delivery)
            if packet_id and not duplicate:
                self.expected.clear()
        return Batch._make(
            [*(list(compress(column, is_new)) for column in batch[:5]), batch.read_at]
        )

    def _was_expected(self, delivery: tuple[int, str, int]) -> bool:
        if not self.expected:
            return delivery in self._stragglers
        if self._renumbered is None:  # a first redelivery numbered 1 that follows no 65,535 tells
            is_afresh = delivery[0] == 1 and delivery not in self.expected
            is_afresh &= all(packet_id != PACKET_IDS for packet_id, *_ in self.expected)
            self._renumbered = Counter(each[1:] for each in self.expected if is_afresh)
        if self._renumbered[delivery[1:]]:
            self._renumbered[delivery[1:]] -= 1
            return True
        is_known = delivery in self.expected
        self.expected.discard(delivery)
        return is_known

    def close_group(self) -> tuple[int, bytes | None]:
        """The latest group's number and, if it is new, its stored form."""
        group = self._open
        if not group.ids:
            return self.closed_through, None
        self._groups.append(group)
        self._kept += len(group.ids)
        # Without an answer to our pings too, what lies a whole cycle of ids back is long settled.
        while self._kept - len(self._groups[0].ids) >= PACKET_IDS:
            self._drop_oldest()
        self._open = Group(group.number + 1)
        return group.number, msgspec.msgpack.encode(group)

    def prove(self, number: int) -> bool:
        """The broker has every acknowledgement up to this group. Returns whether any went."""
        before = self.dropped_through
        while not self.expected and self._groups and self._groups[0].number <= number:
            self._drop_oldest()
        return self.dropped_through > before

    def _drop_oldest(self) -> None:
        group = self._groups.popleft()
        self.dropped_through, self._kept = group.number, self._kept - len(group.ids)
