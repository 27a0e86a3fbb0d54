"""One input's topics to a reader and an entity."""

from streamfilter.hmm.model import Hmm
from streamfilter.hmm.values import word
from streamfilter.messages.decoding.inbox import Inbox
from streamfilter.messages.decoding.inputs import Input
from streamfilter.messages.decoding.reader import Naming, Reader


class Resolver:
    def __init__(self, source: Input, model: Hmm, inbox: Inbox, readers: list[Reader]) -> None:
        """Its readers are added to `readers`: one, or one for each sensor that a topic may name."""
        shares = {"": source.paths}
        if source.names_sensor:
            shares = {word(name): {name: path} for name, path in source.paths.items()}
        self._source, self._targets = (
            source,
            {key: len(readers) + i for i, key in enumerate(shares)},
        )
        readers += [Reader(source, paths, model, inbox) for paths in shares.values()]
        template = source.template
        self._captured = [
            i for i in range(1, len(template), 2) if template[i] not in source.entity_paths
        ]

    def __call__(self, levels: list[str]) -> tuple[int, Naming] | None:
        """Of a topic that matches the input's pattern: its reader's position, and its entity."""
        source, capture = self._source, self._source.pattern.capture
        target = self._targets.get(word(capture("sensor", levels)) if source.names_sensor else "")
        for name, wanted in source.where_topic.items():
            if word(capture(name, levels)) not in wanted:
                return None
        if target is None:
            return None
        parts = source.template.copy()
        for i in self._captured:
            parts[i] = capture(parts[i], levels)
        return target, tuple(parts) if source.entity_paths else "".join(parts)
