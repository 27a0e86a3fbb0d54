"""The config file."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec

from streamfilter.documents import Section, convert, expand_environment, load_yaml, path_beside
from streamfilter.errors import UserError, at, in_file, quoted, unknown
from streamfilter.history.settings import HistorySpec, Limits, read_limits
from streamfilter.hmm.model import Hmm, ModelSpec
from streamfilter.machine import memory_size
from streamfilter.messages.costs import allot
from streamfilter.messages.decoding.topics import check_topic
from streamfilter.messages.plan import FilterSpec, Plan, read_plan
from streamfilter.messages.wiring import in_feeding_order
from streamfilter.mqtt.broker import Broker, BrokerSpec, read_broker

MAX_INPUTS = 10_000


class MetricsSpec(Section, kw_only=True):
    max_entities: int = 100


class KafkaSpec(Section, kw_only=True):
    servers: list[str]
    input: list[str]
    output: str
    group: str = "streamfilter"
    topic_header: str | None = None
    state: str = "streamfilter-state"
    exactly_once: bool = True
    settings: dict[str, str] = {}


class ConfigSpec(Section, kw_only=True):
    broker: str | BrokerSpec = msgspec.field(default_factory=BrokerSpec)
    http: str = "127.0.0.1:9464"
    http_hosts: list[str] = []
    store: str = "streamfilter.db"
    history: bool | HistorySpec = True
    prefix: str = "streamfilter"
    metrics: MetricsSpec = msgspec.field(default_factory=MetricsSpec)
    kafka: KafkaSpec | None = None
    filters: dict[str, FilterSpec]


@dataclass(frozen=True)
class Config:
    path: Path
    broker: Broker
    http: tuple[str, int]
    http_hosts: frozenset[str]
    store: Path
    prefix: str
    metric_entities: int
    kafka: KafkaSpec | None
    plans: dict[str, Plan]
    history: Limits | None

    def plan(self, name: str | None) -> Plan:
        """The named filter, or the only one."""
        with in_file(self.path):
            if name is None and len(self.plans) > 1:
                raise UserError(
                    f"has several filters; add --filter with one of {', '.join(self.plans)}"
                )
            if name is not None and name not in self.plans:
                raise unknown("filter", name, self.plans)
        return self.plans[name or next(iter(self.plans))]


def load_config(path: Path) -> Config:
    loaded = load(path)
    if isinstance(loaded, Hmm):
        with in_file(path):
            raise UserError("is a model, not a config; name it under `model` in one of `filters`")
    return loaded


def load(path: Path) -> Config | Hmm:
    """Whichever the file holds."""
    with in_file(path):
        document = load_yaml(path)
        if not isinstance(document, dict):
            raise UserError("is neither a config, with `filters`, nor a model, with `states`")
        keys = {str(key).lower() for key in document}
        if "filters" not in keys and keys & set(ModelSpec.__struct_fields__):
            return Hmm.from_document(document)
        return _read_config(expand_environment(document), path)


def _read_config(document: Any, path: Path) -> Config:
    spec, folder = convert(document, ConfigSpec), path.parent
    with at("broker"):
        given = spec.broker
        broker = read_broker(BrokerSpec(url=given) if isinstance(given, str) else given, folder)
    with at("prefix"):
        _check_name(spec.prefix, r"[+#{}]|^[$/]|/$")
    if spec.metrics.max_entities < 0:
        raise UserError("cannot be negative", "metrics", "max_entities")
    if not 0 < sum(1 + len(entry.inputs) for entry in spec.filters.values()) <= MAX_INPUTS:
        raise UserError(
            f"needs at least one filter, and takes {MAX_INPUTS:,} inputs at most", "filters"
        )
    plans = {}
    for name, entry in spec.filters.items():
        with at("filters", name):
            _check_name(name, "[/+#{}]")
            with at("model"):
                model = _read_model(entry.model, folder)
            plans[name] = read_plan(name, entry, model, spec.prefix)
    with at("filters"):
        limited = {name for name, entry in spec.filters.items() if entry.max_entities}
        plans = allot(_with_one_status(in_feeding_order(plans)), limited, memory_size() / 2)
    with at("http"):
        http = parse_address(spec.http)
    with at("store"):
        store = path_beside(folder, spec.store)
    with at("history"):
        kept = spec.history if isinstance(spec.history, HistorySpec) else HistorySpec()
        history = read_limits(kept) if spec.history else None
    return Config(
        path,
        broker,
        http,
        frozenset(spec.http_hosts),
        store,
        spec.prefix,
        spec.metrics.max_entities,
        spec.kafka,
        plans,
        history,
    )


def _read_model(given: str | ModelSpec, folder: Path) -> Hmm:
    if isinstance(given, ModelSpec):
        return Hmm.from_spec(given)
    path = path_beside(folder, given)
    if not path.is_file():
        raise UserError(f"there is no file {path}; a path is relative to the config's folder")
    with in_file(path):
        return Hmm.from_document(load_yaml(path))


def _with_one_status(plans: dict[str, Plan]) -> dict[str, Plan]:
    """Each status topic takes a connection, so the filters of one daemon share the first."""
    first = min(filter(None, (plan.destination.status for plan in plans.values())), default="")
    return {
        name: replace(plan, destination=msgspec.structs.replace(plan.destination, status=first))
        if plan.destination.status
        else plan
        for name, plan in plans.items()
    }


def _check_name(name: str, forbidden: str) -> None:
    check_topic(name)
    if found := re.search(forbidden, name):
        raise UserError(f"becomes part of topics, so it cannot have {found[0]!r} there")


def parse_address(text: str) -> tuple[str, int]:
    match = re.fullmatch(r"(?:\[?([\w.:-]*?)\]?:)?([0-9]{1,5})", text)
    if not match or int(match[2]) > 65535:
        raise UserError(f"{quoted(text)} is not an address; write it like 127.0.0.1:9464")
    return match[1] or "127.0.0.1", int(match[2])
