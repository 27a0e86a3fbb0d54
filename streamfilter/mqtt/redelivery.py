"""Telling a message that the broker sends again from one that only looks the same."""

from collections import deque
from itertools import compress
from zlib import crc32

import msgspec

from streamfilter.mqtt.link import Batch

PACKET_IDS = 65535


class Record(msgspec.Struct, array_like=True, gc=False):
    """The QoS 1 deliveries of one commit."""

    number: int
    ids: list[int] = []
    topics: list[str] = []
    checksums: list[int] = []


class Deliveries:
    """A record is kept until the broker is known to have its acknowledgements."""

    def __init__(self, stored: list[bytes]) -> None:
        self._records = deque(msgspec.msgpack.decode(blob, type=Record) for blob in stored)
        self._kept = sum(len(record.ids) for record in self._records)
        self._open = Record(self._records[-1].number + 1 if self._records else 1)
        self.dropped_through = 0  # the store may drop the records up to this number
        # What an earlier connection took, and this one may be sent again.
        self.expected: set[tuple[int, str, int]] = set()

    @property
    def closed_through(self) -> int:
        return self._open.number - 1

    def on_connect(self, session_present: bool) -> None:
        if session_present:
            self.expected = {
                delivery
                for record in (*self._records, self._open)
                for delivery in zip(record.ids, record.topics, record.checksums, strict=True)
            }
        else:
            self.expected, self._open = set(), Record(self._open.number)
            self.prove(self.closed_through)

    def admit(self, batch: Batch) -> tuple[Batch, list[int]]:
        """Record a batch. Returns it without redeliveries, and all the ids to acknowledge."""
        ids, topics, payloads = batch.ids, batch.topics, batch.payloads
        if not all(ids):
            topics, payloads = list(compress(topics, ids)), list(compress(payloads, ids))
        confirmed = list(filter(None, ids))
        self._open.ids += confirmed
        self._open.topics += topics
        self._open.checksums += map(crc32, payloads)
        return self._without_redeliveries(batch) if self.expected else batch, confirmed

    def _without_redeliveries(self, batch: Batch) -> Batch:
        is_new = []
        for topic, payload, _, packet_id, duplicate in zip(*batch[:5], strict=True):
            delivery = (packet_id, topic, crc32(payload))
            is_new.append(not (duplicate and delivery in self.expected))
            self.expected.discard(delivery)
            if packet_id and not duplicate:  # a broker sends all redeliveries first
                self.expected.clear()
        return Batch._make(
            [*(list(compress(column, is_new)) for column in batch[:5]), batch.read_at]
        )

    def close_record(self) -> tuple[int, bytes | None]:
        """The latest record's number and, if it is new, its stored form."""
        record = self._open
        if not record.ids:
            return self.closed_through, None
        self._records.append(record)
        self._kept += len(record.ids)
        # Without an answer to our pings too, what lies a whole cycle of ids back is long settled.
        while self._kept - len(self._records[0].ids) >= PACKET_IDS:
            self._drop_oldest()
        self._open = Record(record.number + 1)
        return record.number, msgspec.msgpack.encode(record)

    def prove(self, number: int) -> bool:
        """The broker has every acknowledgement up to this record. Returns whether any went."""
        before = self.dropped_through
        while not self.expected and self._records and self._records[0].number <= number:
            self._drop_oldest()
        return self.dropped_through > before

    def _drop_oldest(self) -> None:
        record = self._records.popleft()
        self.dropped_through, self._kept = record.number, self._kept - len(record.ids)
