"""Feeds prepared packets and counts replies: as a stand-in for a broker, or through a real one."""

import select
import socket
import time

import numba
import numpy as np

CONNECT, PUBLISH, PUBACK, SUBSCRIBE, PINGREQ = 1, 3, 4, 8, 12
WINDOW = 10_000  # the most readings that are unanswered at once, for every contestant


def packet(first, body):
    length, size = bytearray(), len(body)
    while size > 127:
        length.append(size & 127 | 128)
        size >>= 7
    return bytes([first, *length, size]) + body


def text(string):
    return len(string).to_bytes(2) + string.encode()


class Packets:
    """QoS 1 messages, ready to send."""

    def __init__(self, stream, version, readings=1):
        self.readings = readings  # in each
        properties = b"\x00" if version == 5 else b""
        packets = [
            packet(0x32, text(topic) + (i % 65535 + 1).to_bytes(2) + properties + payload)
            for i, (topic, payload) in enumerate(stream)
        ]
        self.bounds = np.cumsum([0, *map(len, packets)])
        self.data, self.count = memoryview(b"".join(packets)), len(packets)


@numba.njit(cache=True)
def scan(data, end, confirmations, others):
    """Counts beliefs and acknowledgements, answers QoS 1 messages, and finds all else."""
    at = beliefs = acknowledged = confirmed = found = 0
    while at + 2 <= end:
        body, size, shift = at + 1, 0, 0
        while body < end and data[body] & 128:
            size, shift, body = size | (data[body] & 127) << shift, shift + 7, body + 1
        if body == end or body + 1 + (size | data[body] << shift) > end:
            break
        size, body = size | data[body] << shift, body + 1
        if data[at] >> 4 == PUBACK:
            acknowledged += 1
        elif data[at] >> 4 == PUBLISH:
            after_topic = body + 2 + (data[body] << 8 | data[body + 1])
            beliefs += data[after_topic - 1] == ord("f")  # …/belief
            if data[after_topic - 1] == ord("s"):  # …/status
                others[found], found = at, found + 1
            if data[at] & 6:
                confirmations[confirmed, 2:] = data[after_topic : after_topic + 2]
                confirmed += 1
        else:
            others[found], found = at, found + 1
        at = body + size
    return at, beliefs, acknowledged, confirmed, found


class Driver:
    def __init__(self, connection):
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.setblocking(False)
        self.connection, self.version, self.online = connection, 4, False
        self.sent = self.beliefs = self.acknowledged = self._held = 0
        self._buffer, self._others = np.zeros(2**22, np.uint8), np.zeros(2**21, np.int64)
        self._confirmations = np.tile(np.array([0x40, 2, 0, 0], np.uint8), (2**19, 1))
        self._out = []

    @classmethod
    def through(cls, port):
        driver = cls(socket.create_connection(("127.0.0.1", port)))
        filters = text("streamfilter/+/+/belief") + b"\x00" + text("streamfilter/status") + b"\x00"
        driver._out += [
            packet(0x10, text("MQTT") + b"\x04\x02\x00\x00" + text("driver")),
            packet(0x82, b"\x00\x01" + filters),
        ]
        driver.exchange(0.1)
        return driver

    def exchange(self, timeout):
        while self._out:
            try:
                rest = self._out[0][self.connection.send(self._out[0]) :]
            except BlockingIOError:
                break
            self._out[:1] = [rest] if len(rest) else []
        if not select.select(
            [self.connection], [self.connection] if self._out else [], [], timeout
        )[0]:
            return
        received = self.connection.recv_into(self._buffer[self._held :])
        if not received:
            raise ConnectionError("the other side hung up")
        end = self._held + received
        used, beliefs, acknowledged, confirmed, found = scan(
            self._buffer, end, self._confirmations, self._others
        )
        self.beliefs, self.acknowledged = self.beliefs + beliefs, self.acknowledged + acknowledged
        if confirmed:
            self._out.append(self._confirmations[:confirmed].tobytes())
        for at in self._others[:found]:
            first, low, high = self._buffer[at : at + 3].tolist()
            body, size = (at + 2, low) if low < 128 else (at + 3, low - 128 + 128 * high)
            self._answer(first >> 4, self._buffer[body : body + size].tobytes())
        self._held = end - used
        self._buffer[: self._held] = self._buffer[used:end]

    def _answer(self, kind, request):
        if kind == CONNECT:
            self.version = request[request.index(b"MQTT") + 4]
            self._out.append(packet(0x20, bytes(self.version - 2)))
        elif kind == SUBSCRIBE:
            at, codes = 2 + (self.version == 5), b""
            while at < len(request):
                at, codes = at + 3 + int.from_bytes(request[at : at + 2]), codes + b"\x01"
            self._out.append(packet(0x90, request[:2] + bytes(self.version - 4) + codes))
        elif kind == PINGREQ:
            self._out.append(packet(0xD0, b""))
        elif kind == PUBLISH:
            self.online = True

    def wait_until_online(self):
        deadline = time.monotonic() + 180
        while not self.online:
            assert time.monotonic() < deadline
            self.exchange(0.05)

    def _queue(self, packets, until):
        self._out.append(packets.data[packets.bounds[self.sent] : packets.bounds[until]])
        self.sent = until

    def flood(self, packets, until, seconds=60.0):
        """Readings a second, up to a time or a count of messages, until all have their replies."""
        began, first = time.perf_counter(), self.sent
        while (done := min(self.beliefs // packets.readings, self.acknowledged, self.sent)) < until:
            elapsed = time.perf_counter() - began
            assert elapsed < seconds + 60, "messages went unanswered"
            until = self.sent if elapsed > seconds else until
            if (room := min(until, done + WINDOW // packets.readings)) > self.sent:
                self._queue(packets, room)
            self.exchange(0.05)
        return (until - first) * packets.readings / (time.perf_counter() - began)

    def trickle(self, packets, rate, seconds):
        """Each round trip, in seconds. Replies come in order, so the nth answers the nth."""
        first, count = self.sent, int(rate * seconds)
        due, sent_at, answered_at = time.perf_counter(), [], []
        while len(answered_at) < count:
            now = time.perf_counter()
            if len(sent_at) < count and now >= due:
                self._queue(packets, self.sent + 1)
                sent_at.append(now)
                due += 1 / rate
            self.exchange(max(0, due - now) if len(sent_at) < count else 0.05)
            answered_at += [time.perf_counter()] * (self.beliefs - first - len(answered_at))
        return np.array(answered_at) - sent_at

    def send(self, message, seconds):
        self._out.append(Packets([message], self.version).data)
        end = time.perf_counter() + seconds
        while (left := end - time.perf_counter()) > 0:
            self.exchange(left)

    def probe(self, sign):
        """The seconds until a few messages are `acknowledged`, or have their `beliefs`."""
        began, target = time.perf_counter(), getattr(self, sign) + 10
        self._out.append(Packets([("in0/e0/data", b'{"x0":0}')] * 10, self.version).data)
        while getattr(self, sign) < target:
            assert time.perf_counter() < began + 60, "messages went unanswered"
            self.exchange(0.05)
        return time.perf_counter() - began
