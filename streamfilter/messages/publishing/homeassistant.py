"""Home Assistant's MQTT discovery: each entity is a device with a state and its probabilities."""

import json

import msgspec

from streamfilter.messages.publishing.destination import (
    DEVICE_PREFIX,
    DISCOVERY_PREFIX,
    Destination,
    slug,
)
from streamfilter.messages.publishing.encode import UNKNOWN_STATE

BIRTH_TOPIC = f"{DISCOVERY_PREFIX}/status"


def announcement(destination: Destination, entity: str, states: list[str]) -> bytes:
    device = destination.device_id(entity)

    def sensor(key: str, name: str, **details: object) -> dict[str, object]:
        # The id's prefix also lets the router know these sensors if statestream sends them back.
        suggested = f"sensor.{DEVICE_PREFIX}{slug(f'{destination.filter} {entity} {name}')}"
        identity = {"unique_id": f"{device}_{key}", "default_entity_id": suggested}
        return {"platform": "sensor", "name": name} | identity | details

    components = {
        "state": sensor(
            "state",
            "State",
            state_topic=destination.topic(entity, "state"),
            device_class="enum",
            options=states,
            value_template=f"{{{{ None if value == '{UNKNOWN_STATE}' else value }}}}",
        )
    }
    for state in states:
        key = f"p_{state.encode().hex()}" if slug(state) != state else f"p_{state}"
        literal = json.dumps(state, ensure_ascii=False)
        components[key] = sensor(
            key,
            f"{state} probability",
            state_topic=destination.topic(entity, "belief"),
            state_class="measurement",
            unit_of_measurement="%",
            value_template=(f"{{{{ (value_json.belief[{literal}] * 100) | round(1) }}}}"),
        )
    return msgspec.json.encode(
        {
            "device": {"identifiers": [device], "name": f"{entity} {destination.filter}"},
            "origin": {"name": "streamfilter"},
            "availability_topic": destination.status,
            "components": components,
        }
    )
