"""Which room and sensor each of Home Assistant's entity ids stands for."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from streamfilter.hmm.values import word
from streamfilter.messages.decoding.inputs import Input
from streamfilter.messages.publishing.destination import slug

_OPPOSITES = {"on": "off", "off": "on"}


class Meaning(NamedTuple):
    room: str  # empty if all ids are of one
    sensor: str
    is_reversed: bool = False
    is_named: bool = False  # an input names its device

    def read(self, state: Any) -> Any:
        return _OPPOSITES.get(word(state), state) if self.is_reversed else state


def meanings_of(
    ids: Collection[str], sensors: Sequence[str], inputs: Sequence[Input], *, is_open: bool
) -> dict[str, Meaning]:
    """With `is_open`, any id of a known room is a sensor."""
    known = {each: found for each in ids if (found := _meaning(each, sensors, inputs))}
    named = {source.template[0] for source in inputs if len(source.template) == 1}
    is_listed = all(len(source.template) == 1 for source in inputs)
    if is_listed and any(meaning.is_named for meaning in known.values()):  # others are elsewhere
        fed = {sensor for source in inputs for sensor in source.paths}
        strangers = {each for each, m in known.items() if m.sensor in fed and m.room not in named}
        ids, known = set(ids) - strangers, {each: known[each] for each in known.keys() - strangers}
    rooms = {meaning.room for meaning in known.values()}
    repeats = max(Counter(meaning.sensor for meaning in known.values()).values(), default=0)
    if repeats <= 1 and len(rooms & named) <= 1:
        return {each: known.get(each, Meaning("", each))._replace(room="") for each in ids}
    for each in ids if is_open else ():
        name = each.casefold().partition(".")[2]
        if room := max((r for r in rooms if name.startswith(f"{r}_")), key=len, default=""):
            known.setdefault(each, Meaning(room, name.removeprefix(f"{room}_")))
    return known


def _meaning(entity_id: str, sensors: Sequence[str], inputs: Sequence[Input]) -> Meaning | None:
    """By an input that names it or its device, or else by how its name ends."""
    domain, _, name = entity_id.casefold().partition(".")
    endings, contacts = {word(sensor): sensor for sensor in sensors}, set[str]()
    of_devices: dict[str, tuple[str, str]] = {}
    for source in inputs:
        fields = {word(path[-1]): sensor for sensor, path in source.paths.items() if path}
        if len(source.template) == 1:
            if f"/{domain}/{name}/" in source.pattern.text and len(source.paths) == 1:
                return Meaning(source.template[0], next(iter(source.paths)))
            device = slug(source.pattern.levels[-1])
            of_devices |= {f"{device}_{f}": (source.template[0], s) for f, s in fields.items()}
        endings = fields | endings
        # A contact is true when shut, and Home Assistant's door is on when open.
        contacts |= (
            {fields["contact"]} if "contact" in fields and domain == "binary_sensor" else set()
        )
    if name in of_devices:
        room, sensor = of_devices[name]
        return Meaning(room, sensor, sensor in contacts, is_named=True)
    for ending in sorted(endings, key=len, reverse=True):
        if ending in (name, entity_id.casefold()) or name.endswith(f"_{ending}"):
            room = name.removesuffix(ending).removesuffix("_current_").rstrip("_")
            return Meaning(room or name, endings[ending], endings[ending] in contacts)
    return None
