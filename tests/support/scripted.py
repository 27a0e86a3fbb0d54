"""A broker that a test plays by hand, and a proxy that can misbehave."""

import select
import socket
import threading
from contextlib import suppress

import mqtt5


class ScriptedBroker:
    def __init__(self):
        self._server = socket.create_server(("127.0.0.1", 0))
        self._server.settimeout(180)
        self.url = f"mqtt://127.0.0.1:{self._server.getsockname()[1]}"
        self.connection, self.published, self.acknowledged = None, [], []

    def accept(self, granted=1, **terms):
        """Take a client as far as its `online`."""
        self.hang_up()
        self.connection, _ = self._server.accept()
        self.connection.settimeout(20)
        self._buffer, self._granted = b"", granted
        self.expect(mqtt5.ConnectPacket)
        self.send(mqtt5.ConnAckPacket(**terms))
        while self.expect(mqtt5.PublishPacket).payload != b"online":
            pass

    def send(self, *packets):
        self.connection.sendall(b"".join(packet.write() for packet in packets))

    def deliver(self, packet_id, payload=b"true", *, duplicate=False, entity="e"):
        topic, qos = f"sensors/{entity}/umbrella", mqtt5.QoS.AT_LEAST_ONCE
        self.send(
            mqtt5.PublishPacket(topic, payload, qos=qos, packet_id=packet_id, duplicate=duplicate)
        )

    def expect(self, kind):
        """Subscriptions and changes are accepted on the way. Nothing else is answered."""
        while True:
            packet = self._read()
            if isinstance(packet, mqtt5.SubscribePacket):
                codes = [mqtt5.SubAckReasonCode(self._granted)] * len(packet.topic_filters)
                self.send(mqtt5.SubAckPacket(packet.packet_id, codes))
            elif isinstance(packet, mqtt5.PublishPacket):
                self.published.append(packet)
                if packet.topic.endswith("/change"):
                    self.send(mqtt5.PubAckPacket(packet.packet_id))
            elif isinstance(packet, mqtt5.PubAckPacket):
                self.acknowledged.append(packet.packet_id)
            if isinstance(packet, kind):
                return packet

    def drain(self, seconds=0.5):
        """Read until the client has been quiet for that long."""
        self.connection.settimeout(seconds)
        with suppress(TimeoutError):
            self.expect(type(None))
        self.connection.settimeout(20)

    def _read(self):
        while True:
            with suppress(IndexError):
                packet, size = mqtt5.read(memoryview(self._buffer))
                self._buffer = self._buffer[size:]
                return packet
            data = self.connection.recv(65536)
            assert data, "the client hung up"
            self._buffer += data

    def hang_up(self):
        if self.connection:
            self.connection.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.hang_up()
        self._server.close()


class Proxy:
    """`on_mqtt_5` makes it an old broker: its answer to such a CONNECT, or None for silence."""

    def __init__(self, port, on_mqtt_5="forward"):
        self._server, self._target, self._on_mqtt_5 = (
            socket.create_server(("127.0.0.1", 0)),
            port,
            on_mqtt_5,
        )
        self.url = f"mqtt://127.0.0.1:{self._server.getsockname()[1]}"
        self._peers, self._frozen, self._running = {}, [], True
        self._should_freeze = threading.Event()
        self._thread = threading.Thread(target=self._run)

    def freeze(self):
        """The open connections stay open, and carry nothing more."""
        self._should_freeze.set()

    def _run(self):
        while self._running:
            if self._should_freeze.is_set():
                self._frozen += self._peers
                self._peers.clear()
                self._should_freeze.clear()
            for ready in select.select([self._server, *self._peers], [], [], 0.02)[0]:
                if ready is self._server:
                    near, far = (
                        ready.accept()[0],
                        socket.create_connection(("127.0.0.1", self._target)),
                    )
                    self._peers |= {near: far, far: near}
                elif ready in self._peers:
                    self._forward(ready)

    def _forward(self, source):
        with suppress(OSError):
            data = source.recv(65536)
            if b"\x00\x04MQTT\x05" in data[:12] and self._on_mqtt_5 != "forward":
                if self._on_mqtt_5 is None:
                    return
                source.sendall(self._on_mqtt_5)
            elif data:
                self._peers[source].sendall(data)
                return
        other = self._peers.pop(source)
        self._peers.pop(other).close()
        other.close()

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._running = False
        self._thread.join()
        for connection in (self._server, *self._peers, *self._frozen):
            connection.close()
