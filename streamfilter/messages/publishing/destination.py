"""Where a filter publishes."""

import hashlib
import re
import unicodedata

import msgspec

from streamfilter.messages.decoding.topics import escape, escape_all

DISCOVERY_PREFIX = "homeassistant"
DEVICE_PREFIX = "streamfilter_"


def status_topic(prefix: str) -> str:
    return f"{prefix}/status"


def marker_topic(prefix: str) -> str:
    """Where a daemon writes to itself, to find the end of its backlog."""
    return f"{prefix}/marker"


class Destination(msgspec.Struct, frozen=True):
    prefix: str
    filter: str
    qos: int = 0
    retain: bool = False
    homeassistant: bool = False
    status: str = ""  # with `homeassistant`: the topic that speaks for this daemon alone

    def topics(self, entities: list[str], leaf: str) -> list[str]:
        root = f"{self.prefix}/{self.filter}"
        return [f"{root}/{level}/{leaf}" for level in escape_all(entities)]

    def topic(self, entity: str, leaf: str) -> str:
        return f"{self.prefix}/{self.filter}/{escape(entity)}/{leaf}"

    def device_id(self, entity: str) -> str:
        """Home Assistant allows few characters, so a hash keeps `box room` from `box/room`."""
        digest = hashlib.sha256(
            f"{self.prefix}/{self.filter}/{escape(entity)}".encode()
        ).hexdigest()
        return f"{DEVICE_PREFIX}{slug(f'{self.filter} {entity}')[:64]}_{digest[:10]}"

    def discovery_topic(self, entity: str) -> str:
        return f"{DISCOVERY_PREFIX}/device/{self.device_id(entity)}/config"

    def retained_topics(self, entities: list[str]) -> list[str]:
        topics = list(map(self.discovery_topic, entities)) if self.homeassistant else []
        topics += self.topics(entities, "state")
        return topics + self.topics(entities, "belief") if self.retain else topics


def slug(text: str) -> str:
    plain = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text.casefold()))
    return re.sub("[^a-z0-9]+", "_", plain).strip("_")
