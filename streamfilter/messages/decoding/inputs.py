"""An input: which messages are meant, and where in them the entity, time and values are."""

import re
from typing import Literal, NamedTuple

from streamfilter.documents import Section
from streamfilter.errors import UserError, at, quoted
from streamfilter.hmm.measurement import TRUTH
from streamfilter.hmm.model import Hmm
from streamfilter.hmm.values import word
from streamfilter.messages.decoding.payloads import Path, parse_path
from streamfilter.messages.decoding.topics import Pattern, PatternIndex
from streamfilter.zones import find_zone

EVERY_ENTITY = "\0every"  # what a gateway speaks for
_AVAILABLE = {"online": True, "offline": False} | {said: bool(x) for said, x in TRUTH.items()}


class InputSpec(Section, kw_only=True):
    topic: str
    sensor: str | None = None
    fields: dict[str, str] | None = None
    availability: list[str] | None = None
    entity: str | None = None
    where: dict[str, list[str]] = {}
    time: str | None = None
    timezone: str | None = None
    any: list[str] = []
    each: str | None = None
    format: Literal["json", "senml", "sparkplug"] = "json"
    rebirth: bool = False
    ignore: list[str] = []
    offline_values: list[str] = []
    online_values: list[str] = []


class Upstream(NamedTuple):
    """The output of another filter, which may be of this daemon."""

    filter: str
    leaf: str


def _upstream(pattern: Pattern, prefix: str) -> Upstream | None:
    *start, name, _, leaf = ["", "", *pattern.levels]
    is_spelt_out = len(pattern.levels) - 3 in pattern.literals or -3 in pattern.literals
    if "/".join(start[2:]) == prefix and is_spelt_out and leaf in ("state", "belief"):
        return Upstream(name, leaf)
    return None


class Input:
    def __init__(self, spec: InputSpec, model: Hmm, default_entity: str, prefix: str) -> None:
        with at("topic"):
            self.pattern = Pattern(spec.topic)
        captures = self.pattern.captures
        self.upstream, self.any_of = _upstream(self.pattern, prefix), spec.any
        chosen = [key for key in ("sensor", "fields", "availability") if getattr(spec, key)]
        if len(chosen) > 1:
            raise UserError(f"`{chosen[0]}` and `{chosen[1]}` cannot go together; use two inputs")
        self.is_availability = bool(spec.availability)
        self.names_sensor = "sensor" in captures
        # Sensor to path. The empty path is the whole payload.
        self.paths = self._read_paths(spec, model)
        self.is_bare = self.is_availability or () in self.paths.values()

        self._read_format(spec)
        with at("ignore"):
            self.ignored = PatternIndex((Pattern(topic), True) for topic in spec.ignore)
        self.availability = _AVAILABLE | dict.fromkeys(map(word, spec.online_values), True)
        self.availability |= dict.fromkeys(map(word, spec.offline_values), False)
        self.is_gateway = spec.entity == "*"
        if not self.is_availability and (
            self.is_gateway or spec.online_values or spec.offline_values
        ):
            raise UserError(
                '`entity: "*"`, `online_values` and `offline_values` need `availability`'
            )

        with at("entity"):
            if self.is_gateway:
                self.template = [EVERY_ENTITY]
            elif self.format == "sparkplug" and not (spec.entity or "entity" in captures):
                self.template = ["", "name", ""]
            else:
                self.template = self._read_template(spec.entity, default_entity)
        self.where_topic: dict[str, set[str]] = {}
        self.where: dict[Path, set[str]] = {}
        for key, values in spec.where.items():
            with at("where", key):
                if key in captures:
                    self.where_topic[key] = set(map(word, values))
                else:
                    self.where[parse_path(key)] = set(map(word, values))
        with at("time"):
            self.time = parse_path(spec.time) if spec.time else None
        with at("timezone"):
            self.zone = find_zone(spec.timezone) if spec.timezone else None
            if self.zone and not self.time:
                raise UserError("is the zone of stamps, so it needs `time`")
        self.entity_paths = {
            part: parse_path(part.removesuffix("?"))
            for part in self.template[1::2]
            if part not in captures
        }
        if self.is_availability and self.time:
            raise UserError("availability takes effect when it arrives; remove this key", "time")
        if (
            self.is_bare
            and not self.is_availability
            and self.each is None
            and (self.time or self.where or self.entity_paths)
        ):
            raise UserError(
                "the whole payload is the value, so `time`, `where` and `entity` cannot read "
                "from it; use `fields`, or names captured in the topic"
            )

        if spec.any and not (
            self.upstream
            and self.upstream.leaf == "state"
            and spec.sensor
            and len(self.template) == 1
        ):
            raise UserError(
                "joins the states of another filter's entities, so it needs a topic like "
                f"{prefix}/rooms/+/state, a `sensor` and a fixed `entity`",
                "any",
            )

    @property
    def has_stamps(self) -> bool:
        return bool(self.time) or self.format != "json"

    def _read_format(self, spec: InputSpec) -> None:
        self.format, self.rebirth = spec.format, spec.rebirth
        with at("each"):
            self.each = None if not spec.each else () if spec.each == "." else parse_path(spec.each)
        if self.format != "json" and (self.is_bare or spec.each or spec.time):
            raise UserError("has its own names and times, so it takes only `fields`", "format")
        if spec.rebirth and self.format != "sparkplug":
            raise UserError("is for `format: sparkplug`", "rebirth")
        self.heard = self.pattern  # what is subscribed to
        if self.format == "sparkplug":  # a node's births and deaths are needed too
            if self.names_sensor:
                raise UserError("cannot capture {sensor}, as the metrics have names", "topic")
            group, _, node = (self.pattern.literals.get(level, "+") for level in (1, 2, 3))
            self.heard = Pattern(f"spBv1.0/{group}/+/{node}/#")

    def _read_paths(self, spec: InputSpec, model: Hmm) -> dict[str, Path]:
        if spec.fields:
            paths = {}
            for name, path in spec.fields.items():
                with at("fields", name):
                    paths[model.channel(name).name] = parse_path(path)
            return paths
        if spec.availability:
            with at("availability"):
                groups = {sensor.name: sensor.names for sensor in model.sensors}
                names = [name for key in spec.availability for name in groups.get(key, [key])]
                return {model.channel(name).name: () for name in names}
        if spec.sensor:
            with at("sensor"):
                return {model.channel(spec.sensor).name: ()}
        return {name: () if self.names_sensor else (name,) for name in model.channels}

    def _read_template(self, text: str | None, default: str) -> list[str]:
        """Text and the names in braces, by turns."""
        if text is None:
            if "entity" in self.pattern.captures:
                return ["", "entity", ""]
            if self.pattern.wildcards > self.names_sensor:
                raise UserError("is needed, unless the topic has {entity} in it")
            return [default]
        parts = re.split(r"\{([^{}]+)\}", text)
        if not text or re.search("[{}]", "".join(parts[::2])):
            raise UserError(
                f'{quoted(text)} is neither a name nor a template like "{{model}}-{{id}}"'
            )
        return parts
