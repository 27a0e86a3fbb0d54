"""Home Assistant's MQTT discovery: each entity is a device with a state and its probabilities."""

import json
from itertools import permutations

import msgspec

from streamfilter.messages.publishing.destination import (
    DEVICE_PREFIX,
    DISCOVERY_PREFIX,
    Destination,
    slug,
)
from streamfilter.messages.publishing.encode import UNKNOWN_STATE

BIRTH_TOPIC = f"{DISCOVERY_PREFIX}/status"
# A model with two states, of which one has such a name, is also a binary sensor of that class.
_DEVICE_CLASSES = dict.fromkeys(
    ("empty", "vacant", "unoccupied", "away"), "occupancy"
) | dict.fromkeys(("idle", "off", "standby", "stopped"), "running")
_KNOWN_STATE = f"{{{{ None if value == '{UNKNOWN_STATE}' else value }}}}"


def announcement(destination: Destination, entity: str, states: list[str]) -> bytes:
    device = destination.device_id(entity)

    def sensor(
        key: str, name: str, platform: str = "sensor", **details: object
    ) -> dict[str, object]:
        # The id's prefix also lets the router know these sensors if statestream sends them back.
        suggested = f"{platform}.{DEVICE_PREFIX}{slug(f'{destination.filter} {entity} {name}')}"
        identity = {"unique_id": f"{device}_{key}", "default_entity_id": suggested}
        return {"platform": platform, "name": name} | identity | details

    components = {
        "state": sensor(
            "state",
            "State",
            state_topic=destination.topic(entity, "state"),
            device_class="enum",
            options=states,
            value_template=_KNOWN_STATE,
        )
    }
    for off, on in permutations(states) if len(states) == 2 else ():
        if (
            device_class := _DEVICE_CLASSES.get(off.casefold())
        ) and on.casefold() not in _DEVICE_CLASSES:
            components[device_class] = sensor(
                device_class,
                device_class.capitalize(),
                "binary_sensor",
                state_topic=destination.topic(entity, "state"),
                device_class=device_class,
                payload_on=on,
                payload_off=off,
                value_template=_KNOWN_STATE,
            )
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
