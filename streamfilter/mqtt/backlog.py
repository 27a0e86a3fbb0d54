"""Finding the end of what the broker kept, by writing to oneself behind it."""

import secrets
import time

from streamfilter.engine.gaps import Trust
from streamfilter.mqtt.link import Batch

# Mosquitto, EMQX and HiveMQ keep this many by default, and those that were in flight.
USUAL_QUEUE, USUALLY_IN_FLIGHT = 1000, 100
SHORTEST_QUEUE = 100  # older Mosquittos, and Azure Event Grid


class BacklogSearch:
    def __init__(self, topic: str) -> None:
        self.topic, self.began = topic, time.monotonic()
        self.delivered = 0  # at QoS 1
        self.markers_sent = 0
        self._name = secrets.token_hex(8).encode()  # an earlier search's markers may come too
        self._lost_a_marker = False

    def next_marker(self) -> bytes:
        """A full queue drops them, so more are sent until one comes back."""
        self.markers_sent += 1
        return b"%s %d" % (self._name, self.markers_sent)

    def end_in(self, batch: Batch) -> int | None:
        """How many of the batch's messages are backlog, if it ends there."""
        for i, (topic, payload) in enumerate(zip(batch.topics, batch.payloads, strict=True)):
            if topic == self.topic and payload.startswith(self._name):
                self._lost_a_marker = payload != b"%s 1" % self._name
                return i
            self.delivered += bool(batch.ids[i]) and not batch.retained[i]
        return None

    @property
    def has_overflowed(self) -> bool:
        """As far as can be told: a broker drops messages without a word."""
        return self._lost_a_marker or 0 <= self.delivered - USUAL_QUEUE <= USUALLY_IN_FLIGHT

    @property
    def trust(self) -> Trust:
        """Any long backlog may have met a limit. Stamps show for themselves how far it went."""
        if self.has_overflowed:
            return Trust.NONE
        return Trust.STAMPED if self.delivered >= SHORTEST_QUEUE else Trust.ASSURED
