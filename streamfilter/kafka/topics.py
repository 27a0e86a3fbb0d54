"""The cluster's topics: the user's, and the two that hold the entities' state."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from quixstreams.models.topics import Topic, TopicAdmin, TopicConfig, TopicManager

from streamfilter.config import KafkaSpec
from streamfilter.errors import UserError, unknown

GROUPING = "entity"
_CLUSTERS_DEFAULT = -1


class Topics(TopicManager):
    """Quix names the state after the inputs. Here it keeps the name and shape that it first had."""

    default_num_partitions = default_replication_factor = _CLUSTERS_DEFAULT

    def __init__(self, admin: TopicAdmin, spec: KafkaSpec) -> None:
        super().__init__(admin, spec.group)
        existing = admin.list_topics(30)
        for name in spec.input:
            if name not in existing:
                error = unknown("topic", name, (t for t in existing if "__" not in t))
                raise UserError(f"{error.problem} Create it first, if the name is right", "input")
        self._inputs, self._stream, self._partitions = (
            spec.input,
            "--".join(sorted(set(spec.input))),
            0,
        )
        start = f"changelog__{re.escape(spec.group)}--"
        forms = rf"{start}(?:repartition\.(.+)\.{GROUPING}|(.+)--groupby--{GROUPING})--default"
        is_split = any(len(existing[name].partitions) > 1 for name in spec.input)
        matches = [m for name in existing if (m := re.fullmatch(forms, name))]
        # An input that has grown from one partition has a changelog of each form.
        matches.sort(key=lambda m: (len(existing[m[0]].partitions) > 1) == is_split)
        found = {m[1] or m[2]: m[0] for m in matches}
        current = self._stream if self._stream in found else self._stream.replace("--", ".")
        if len(found) > 1 and current not in found:
            raise UserError(
                f"has state in several topics; delete all but one of {', '.join(found.values())}",
                "group",
            )
        if found:
            stream = current if current in found else next(iter(found))
            self._partitions = len(existing[found[stream]].partitions)
            self._stream = _unflattened(stream, spec.group, existing)
        if self._partitions == 1 and is_split:
            raise UserError(
                "the state lies in one partition, so every input must have only one; "
                "or start afresh under another `group`",
                "input",
            )

    def stream_id_from_topics(self, topics: Sequence[Topic]) -> str:
        are_inputs = all(topic.name in self._inputs for topic in topics)
        return self._stream if are_inputs else super().stream_id_from_topics(topics)

    def derive_topic_config(self, topics: Iterable[Topic]) -> TopicConfig:  # type: ignore[override]
        config = super().derive_topic_config(topics)
        return replace(config, num_partitions=self._partitions or config.num_partitions)


def _unflattened(stream: str, group: str, existing: Iterable[str]) -> str:
    """A changelog's name has dots where the repartitioned topic's has dashes."""
    form = rf"repartition__{re.escape(group)}--(.+)--{GROUPING}"
    streams = (match[1] for name in existing if (match := re.fullmatch(form, name)))
    return next((name for name in streams if name.replace("--", ".") == stream), stream)
