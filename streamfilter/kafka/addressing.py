"""Messages sorted by entity, since one partition must have all of an entity's."""

from collections.abc import Iterable

import msgspec

from streamfilter.messages.pipeline import Pipeline
from streamfilter.messages.router import Messages


class Addressed(msgspec.Struct, array_like=True, gc=False):
    """A message on its way to one entity."""

    filter: str
    entity: str
    topic: str
    payload: bytes
    arrival: float


def addressees(pipeline: Pipeline, messages: Messages, arrival: float) -> list[tuple[str, str]]:
    """The filters and entities that messages concern. Nothing is applied."""
    found = [(each.filter, each.entity) for each in pipeline.router.decode(messages, arrival)]
    for name, active in pipeline.filters.items():
        found += [(name, entity) for entity in active.inbox.entities]
        active.inbox.keep_since(0, None)
    pipeline.router.trim(0)
    return list(dict.fromkeys(found))


def receive_addressed(pipeline: Pipeline, addressed: Iterable[Addressed]) -> None:
    """Each is for one of its addressees alone. What was rejected has been counted already."""
    inboxes = [(name, active.inbox) for name, active in pipeline.filters.items()]
    for each in addressed:
        marks = [(len(i.entities), len(i.problems), i.ignored) for _, i in inboxes]
        messages = Messages([each.topic], [each.payload], [False], [True])
        commands = list(pipeline.router.decode(messages, each.arrival))
        for (name, inbox), (start, problems, ignored) in zip(inboxes, marks, strict=True):
            inbox.keep_since(start, each.entity if name == each.filter else None)
            inbox.problems[problems:], inbox.ignored = [], ignored
        for command in commands:
            pipeline.update()
            pipeline.filters[command.filter].obey(command, each.arrival)
    pipeline.update()
    pipeline.router.trim(0)
