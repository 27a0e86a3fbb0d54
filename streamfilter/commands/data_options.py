"""What `replay`, `fit` and `evaluate` make of their shared options."""

from argparse import Namespace
from datetime import UTC
from typing import NamedTuple

from streamfilter.config import Config, load
from streamfilter.data.long_tables import widened
from streamfilter.data.message_logs import decoded, is_message_log
from streamfilter.data.source import Options, Source
from streamfilter.data.spool import plain_file
from streamfilter.data.tables import Table, open_table
from streamfilter.engine.settings import Settings
from streamfilter.errors import UserError, at
from streamfilter.hmm.model import Hmm
from streamfilter.messages.plan import Plan, default_settings
from streamfilter.zones import find_zone


class Subject(NamedTuple):
    model: Hmm
    settings: Settings
    plan: Plan | None = None  # where it is of a config


def load_subject(options: Namespace) -> Subject:
    loaded = load(options.model)
    if isinstance(loaded, Config):
        plan = loaded.plan(options.filter)
        return Subject(plan.model, plan.settings, plan)
    return Subject(loaded, default_settings(loaded))


def open_data(options: Namespace, subject: Subject | None) -> tuple[Table, Options]:
    sensors = list(subject.model.channels) if subject else options.sensors or []
    plan = subject.plan if subject else None
    inputs = plan.inputs if plan else []
    zones = [*(source.zone for source in inputs), subject and subject.model.context.zone]
    zone = next(filter(None, zones), UTC)
    with at("--timezone"):
        zone = find_zone(options.timezone) if options.timezone else zone
    label = getattr(options, "label", None)
    said = Options(
        options.entity,
        options.time,
        label,
        zone,
        options.date_order,
        options.decimal,
        options.data.stem,
    )
    wanted = [*sensors, *filter(None, (options.entity, options.time, label))]
    table = open_table(plain_file(options.data, options.encoding), wanted, options.columns)
    if is_message_log(table):
        return decoded(table, said, plan), said
    return widened(table, said, sensors, inputs), said


def source_of(table: Table, said: Options, model: Hmm, settings: Settings) -> Source:
    source = Source(table, model, settings, said)
    if model.step and not source.time:
        raise UserError("the model has a `step`, so name the column of times with --time")
    return source


def open_source(options: Namespace, subject: Subject) -> Source:
    table, said = open_data(options, subject)
    return source_of(table, said, subject.model, subject.settings)
