"""A filter as a config describes it, checked."""

import math
from dataclasses import dataclass
from typing import Literal

import msgspec

from streamfilter.documents import Section
from streamfilter.durations import parse_duration
from streamfilter.engine.settings import DEFAULT_LATE, USUAL_MAX_ENTITIES, Settings
from streamfilter.errors import UserError, at
from streamfilter.hmm.model import Hmm, ModelSpec
from streamfilter.hmm.parameters import check_probability, in_order
from streamfilter.messages.decoding.inputs import Input, InputSpec
from streamfilter.messages.publishing.destination import Destination, status_topic
from streamfilter.messages.publishing.encode import UNKNOWN_STATE

MAX_HORIZONS = 100
MAX_LAG = 1000


class PublishSpec(Section, kw_only=True):
    qos: Literal[0, 1] = 0
    retain: bool | None = None
    min_change: float = 0.0


class SettingsSpec(Section, kw_only=True):
    predict: list[str] = msgspec.field(default_factory=lambda: ["1"])
    reach: list[str] = []
    until: list[str] = []
    switch_at: float = 0.0
    switch_after: str | dict[str, str] | list[str] = "0"
    stale_after: str | None = None
    lag: int = 0
    late: str | None = None
    publish: PublishSpec = msgspec.field(default_factory=PublishSpec)
    max_entities: int | None = None
    forget_after: str = "never"


class FilterSpec(SettingsSpec, kw_only=True):
    model: str | ModelSpec
    inputs: list[InputSpec]
    homeassistant: bool = False


@dataclass(frozen=True)
class Plan:
    name: str
    model: Hmm
    settings: Settings
    inputs: list[Input]
    destination: Destination


def read_plan(name: str, spec: FilterSpec, model: Hmm, prefix: str) -> Plan:
    if not spec.inputs:
        raise UserError("list at least one input, such as `- topic: sensors/{entity}`", "inputs")
    inputs = []
    for position, entry in enumerate(spec.inputs):
        with at("inputs", position):
            inputs.append(Input(entry, model, name, prefix))
    settings = read_settings(spec, model, stamped=any(source.has_stamps for source in inputs))
    can_be_stale = settings.stale_after < math.inf or any(
        s.is_availability or s.format == "sparkplug" for s in inputs
    )
    if can_be_stale and UNKNOWN_STATE in model.published.names:
        raise UserError(
            f"`{UNKNOWN_STATE}` is what a stale entity says; rename that state", "model"
        )
    # Home Assistant subscribes only after it has read an announcement, so it needs them retained.
    retain = spec.homeassistant if spec.publish.retain is None else spec.publish.retain
    status = f"{status_topic(prefix)}/{name}" if spec.homeassistant else ""
    destination = Destination(prefix, name, spec.publish.qos, retain, spec.homeassistant, status)
    return Plan(name, model, settings, inputs, destination)


def read_settings(spec: SettingsSpec, model: Hmm, *, stamped: bool) -> Settings:
    check_probability(spec.switch_at, "switch_at")
    check_probability(spec.publish.min_change, "publish", "min_change")
    if not 0 <= spec.lag <= MAX_LAG:
        raise UserError(f"must be between 0 and {MAX_LAG:,} steps", "lag")
    if spec.max_entities is not None and not 1 <= spec.max_entities <= 10**9:
        raise UserError("must be between 1 and a billion", "max_entities")
    with at("reach"):
        reach = read_targets(spec.reach, model)
    with at("until"):
        until = read_targets(spec.until, model)
    with at("switch_after"):
        waits = spec.switch_after
        waits = [waits] * len(model.published) if isinstance(waits, str) else waits
        switch_after = [
            parse_duration(wait, allow_zero=True) for wait in in_order(waits, model.published, "0")
        ]
    with at("stale_after"):
        stale_after = longest_hold(model) or math.inf
        if spec.stale_after:
            stale_after = parse_duration(spec.stale_after, allow_forever=True)
    with at("late"):
        late = parse_duration(spec.late, allow_zero=True) if spec.late else DEFAULT_LATE
    with at("forget_after"):
        forget_after = parse_duration(spec.forget_after, allow_forever=True)
    with at("predict"):
        horizons = read_horizons(spec.predict, model)
    return Settings(
        horizons=horizons,
        reach=reach,
        until=until,
        switch_at=spec.switch_at,
        switch_after=switch_after,
        stale_after=stale_after,
        late=late if stamped else None,
        lag=spec.lag,
        min_change=spec.publish.min_change,
        max_entities=spec.max_entities or USUAL_MAX_ENTITIES,
        forget_after=forget_after,
    )


def longest_hold(model: Hmm) -> float:
    return max((channel.sensor.hold for channel in model.channels.values()), default=0.0)


def default_settings(model: Hmm) -> Settings:
    """Of a model that comes without a config."""
    return read_settings(SettingsSpec(), model, stamped=False)


def read_horizons(spellings: list[str], model: Hmm) -> dict[str, float]:
    if len(spellings) > MAX_HORIZONS:
        raise UserError(f"the limit is {MAX_HORIZONS} horizons")
    return {spelling: float(model.steps_in(spelling)) for spelling in spellings}


def read_targets(names: list[str], model: Hmm) -> list[int]:
    return list(dict.fromkeys(map(model.published.position, names)))
