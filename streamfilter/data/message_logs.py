"""A log of MQTT messages, as `mosquitto_sub -F %J` writes, read through a config's inputs."""

import logging
import math
from typing import Any

import msgspec

from streamfilter.data.source import EVENT_COLUMN, RETAINED, Options, dates_of, located
from streamfilter.data.tables import EMPTY, Table, in_memory
from streamfilter.durations import SECOND
from streamfilter.engine.events import ABSENT, Kind
from streamfilter.errors import UserError
from streamfilter.messages.decoding.inbox import Inbox
from streamfilter.messages.decoding.inputs import EVERY_ENTITY
from streamfilter.messages.plan import Plan
from streamfilter.messages.router import Messages, Router

log = logging.getLogger(__name__)


def is_message_log(table: Table) -> bool:
    return {"topic", "payload"} <= set(table.names)


def decoded(table: Table, options: Options, plan: Plan | None) -> Table:
    if not plan:
        raise UserError("is a log of MQTT messages, so give a config, whose inputs can read them")
    time = table.find("tst", "time", "timestamp") or table.require("tst")
    inbox, rows, entities = Inbox(plan.model.width), list[dict[str, Any]](), dict[str, None]()
    router = Router([(plan, inbox)])
    dates = dates_of(table, lambda chunk: chunk.column(time), options)
    for chunk in table.chunks():
        with located(chunk, time):  # some versions write both a Z and an offset
            arrivals = dates.parse(
                [
                    t.replace("Z+", "+").replace("Z-", "-") if isinstance(t, str) else t
                    for t in chunk.column(time)
                ]
            )
        flags = chunk.column("retain") if "retain" in table.names else [0] * len(arrivals)
        for topic, payload, retained, arrival in zip(
            chunk.column("topic"), chunk.column("payload"), flags, arrivals.tolist(), strict=True
        ):
            raw = payload.encode() if isinstance(payload, str) else msgspec.json.encode(payload)
            list(router.decode(Messages([str(topic)], [raw], [retained in (1, "1")], [1]), arrival))
            readings: Any = inbox.take()[0]
            for name, event, values in zip(*readings, strict=True):
                row = {
                    c.name: c.show(values)
                    for c in plan.model.channels.values()
                    if values[c.column] != ABSENT
                }
                row["time"] = (arrival if math.isnan(event["stamp"]) else event["stamp"]) / SECOND
                row[EVENT_COLUMN] = RETAINED if event["undated"] else Kind(event["kind"]).name
                entities |= {} if name == EVERY_ENTITY else {name: None}
                rows += [
                    row | {"entity": e} for e in (entities if name == EVERY_ENTITY else [name])
                ]
    if not rows:
        raise UserError(f"has no message that an input of {plan.name} can read")
    if inbox.problems:
        log.warning(
            "%d messages were rejected, the first as %s",
            len(inbox.problems),
            inbox.problems[0].detail,
        )
    names = ["time", "entity", *plan.model.channels, EVENT_COLUMN]
    return in_memory({name: [row.get(name, EMPTY) for row in rows] for name in names})
