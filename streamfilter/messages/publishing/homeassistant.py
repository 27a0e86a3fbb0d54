"""Home Assistant's MQTT discovery: each entity is a device with a state and its probabilities."""

import json
import zlib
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
# Home Assistant takes the text None for no value, so a state of that name is shown in lower case.
_SHOWN = {"None": "none"}
_KNOWN_STATE = f"{{{{ None if value == '{UNKNOWN_STATE}' else {_SHOWN}.get(value, value) }}}}"

# To the minute, so that it does not change with every reading.
_TIME_OF_ARRIVAL = (
    "{% set left = value_json.until[STATE].median %}"
    "{{ as_datetime((value_json.time + left + 30) // 60 * 60).isoformat() "
    f"if left and value_json.state != '{UNKNOWN_STATE}' else None }}}}"
)


def _readable(name: str) -> str:
    """For an id, which is in ASCII. Other scripts are told apart by a checksum."""
    is_lossy = any(character.isalpha() and not slug(character) for character in name)
    return f"{slug(name)}_{zlib.crc32(name.encode()):08x}".lstrip("_") if is_lossy else slug(name)


def _key(kind: str, state: str) -> str:
    return f"{kind}_{state if slug(state) == state else state.encode().hex()}"


def announcement(
    destination: Destination,
    entity: str,
    states: list[str],
    awaited: list[str],
    former: list[str],
) -> bytes:
    """`awaited` are the states of `until`, if that is in seconds."""
    device, stem = destination.device_id(entity), _readable(f"{destination.filter} {entity}")

    def sensor(
        key: str, name: str, platform: str = "sensor", **details: object
    ) -> dict[str, object]:
        # The id's prefix also lets the router know these sensors if statestream sends them back.
        suggested = f"{platform}.{DEVICE_PREFIX}{stem}_{_readable(name)}"
        identity = {"unique_id": f"{device}_{key}", "default_entity_id": suggested}
        return {"platform": platform, "name": name} | identity | details

    shown = [_SHOWN.get(state, state) for state in states]
    components = {
        "state": sensor(
            "state",
            "State",
            state_topic=destination.topic(entity, "state"),
            device_class="enum",
            # It fails to take an announcement that lacks the state which it is showing.
            options=list(dict.fromkeys(_SHOWN.get(state, state) for state in [*states, *former])),
            value_template=_KNOWN_STATE,
        )
    }
    components["correction"] = sensor(
        "correction",
        "Correction",
        "select",
        command_topic=destination.topic(entity, "set"),
        state_topic=destination.topic(entity, "state"),
        options=shown,
        qos=1,
        value_template=_KNOWN_STATE,
    )
    components["change"] = sensor(
        "change",
        "Change",
        "event",
        state_topic=destination.topic(entity, "change"),
        event_types=list(dict.fromkeys([*states, UNKNOWN_STATE])),
        qos=1,
        value_template="{{ dict(value_json, event_type=value_json.to) | to_json }}",
    )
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
                payload_on=_SHOWN.get(on, on),
                payload_off=off,
                value_template=_KNOWN_STATE,
            )
    for state in states:
        key, literal = _key("p", state), json.dumps(state, ensure_ascii=False)
        components[key] = sensor(
            key,
            f"{state} probability",
            state_topic=destination.topic(entity, "belief"),
            state_class="measurement",
            unit_of_measurement="%",
            value_template=(f"{{{{ (value_json.belief[{literal}] * 100) | round(1) }}}}"),
        )
    for state in awaited:
        key, literal = _key("until", state), json.dumps(state, ensure_ascii=False)
        components[key] = sensor(
            key,
            f"{state} at",
            state_topic=destination.topic(entity, "belief"),
            device_class="timestamp",
            value_template=_TIME_OF_ARRIVAL.replace("STATE", literal),
        )
    # Home Assistant removes a component that is announced with nothing but its platform.
    gone = {_key(kind, state): "sensor" for state in former for kind in ("p", "until")}
    gone |= dict.fromkeys(_DEVICE_CLASSES.values() if former else (), "binary_sensor")
    for key, platform in gone.items():
        components.setdefault(key, {"platform": platform})
    return msgspec.json.encode(
        {
            "device": {"identifiers": [device], "name": f"{entity} {destination.filter}"},
            "origin": {"name": "streamfilter"},
            "availability_topic": destination.status,
            "components": components,
        }
    )
