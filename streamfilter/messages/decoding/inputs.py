"""An input: which messages are meant, and where in them the entity, time and values are."""

import re
from typing import NamedTuple

from streamfilter.documents import Section
from streamfilter.errors import UserError, at, quoted
from streamfilter.hmm.model import Hmm
from streamfilter.hmm.values import word
from streamfilter.messages.decoding.payloads import Path, parse_path
from streamfilter.messages.decoding.topics import Pattern
from streamfilter.zones import find_zone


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

        with at("entity"):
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
