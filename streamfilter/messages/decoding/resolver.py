"""One input's topics to a reader and an entity."""

from streamfilter.hmm.model import Hmm
from streamfilter.hmm.values import word
from streamfilter.messages.decoding.births import Births
from streamfilter.messages.decoding.inbox import Inbox
from streamfilter.messages.decoding.inputs import Input
from streamfilter.messages.decoding.packs import EachReader
from streamfilter.messages.decoding.reader import Naming, Reader
from streamfilter.messages.decoding.senml import SenmlReader
from streamfilter.messages.decoding.sparkplug import TYPES, Address, SparkplugReader
from streamfilter.messages.decoding.topics import PatternIndex

Target = tuple[int, Naming | Address]  # a reader's position, and whom the topic names
_READERS: dict[str, type[Reader]] = {
    "json": Reader,
    "senml": SenmlReader,
    "sparkplug": SparkplugReader,
}


class Resolver:
    def __init__(
        self,
        source: Input,
        model: Hmm,
        inbox: Inbox,
        readers: list[Reader],
        births: Births | None = None,
    ) -> None:
        """Its readers are added to `readers`: one, or one for each sensor that a topic may name."""
        shares = {"": source.paths}
        if source.names_sensor:
            shares = {word(name): {name: path} for name, path in source.paths.items()}
        self._source, self._targets = (
            source,
            {key: len(readers) + i for i, key in enumerate(shares)},
        )
        kind = _READERS[source.format] if source.each is None else EachReader
        readers += (own := [kind(source, paths, model, inbox) for paths in shares.values()])
        self._own_topics = PatternIndex([(source.pattern, True)])
        self._sparkplug = next((each for each in own if isinstance(each, SparkplugReader)), None)
        if self._sparkplug:
            self._sparkplug.births, self._sparkplug.naming_of = births or Births(), self._of_device
        template = source.template
        self._captured = [
            i for i in range(1, len(template), 2) if template[i] not in source.entity_paths
        ]
        # The level that names the entity, where nothing else about a topic matters.
        self.plain_level: int | None = None
        is_plain = not (source.names_sensor or source.where_topic or source.ignored)
        is_plain &= source.format != "sparkplug" and source.pattern.rest is None
        if is_plain and template[::2] == ["", ""] and self._captured:
            self.plain_level = source.pattern.captures[template[1]].start

    def __call__(self, levels: list[str]) -> Target | None:
        """Of a topic that matches the input's pattern."""
        if not self._sparkplug:
            return self._resolve(levels)
        _, group, kind, *whose = levels
        if kind not in TYPES or len(whose) > 2:
            return None
        return self._targets[""], self._sparkplug.address(kind, group, *whose)

    def _of_device(self, group: str, node: str, device: str) -> Naming | None:
        """Whichever type of message the input's topic names, it stands for them all."""
        kind = self._source.pattern.literals.get(2, "DDATA" if device else "NDATA")
        levels = ["spBv1.0", group, kind, node, *[device][: bool(device)]]
        found = self._resolve(levels) if self._own_topics.find(levels) else None
        return found[1] if found else None

    def _resolve(self, levels: list[str]) -> tuple[int, Naming] | None:
        source, capture = self._source, self._source.pattern.capture
        target = self._targets.get(word(capture("sensor", levels)) if source.names_sensor else "")
        for name, wanted in source.where_topic.items():
            if word(capture(name, levels)) not in wanted:
                return None
        if target is None or source.ignored.find(levels):
            return None
        parts = source.template.copy()
        for i in self._captured:
            parts[i] = capture(parts[i], levels)
        return target, tuple(parts) if source.entity_paths else "".join(parts)
