"""A model's readings, signals and rules, read and checked together."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import tzinfo
from typing import Any

import msgspec
import numpy as np

from streamfilter.errors import UserError, at, unknown
from streamfilter.hmm.chain import Chain
from streamfilter.hmm.dead_rules import check_rules
from streamfilter.hmm.measurement import Measurement
from streamfilter.hmm.moves import MovesSpec, moves_document, read_overriding
from streamfilter.hmm.readings import ReadingSpec, make_reading
from streamfilter.hmm.rules import MAX_RULES, TIME_OF_DAY, WEEKDAY, Rule, RuleSpec, read_tests
from streamfilter.hmm.sensors.base import Sensor
from streamfilter.hmm.signals import Signal, SignalSpec, Sort, read_signals, sort_of
from streamfilter.hmm.states import States
from streamfilter.hmm.values import word
from streamfilter.zones import find_zone

RULE_KEY = "rule"  # under which the API's `evidence` has the one in force


class ContextSpec(MovesSpec, kw_only=True):
    timezone: str | None = None
    readings: dict[str, ReadingSpec] = {}
    signals: dict[str, SignalSpec] = {}
    when: list[RuleSpec] = []


@dataclass(frozen=True)
class Context:
    spec: ContextSpec = field(default_factory=ContextSpec)
    readings: tuple[Measurement, ...] = ()
    signals: tuple[Signal, ...] = ()  # each after any that it is made from
    rules: tuple[Rule, ...] = ()
    zone: tzinfo | None = None  # the machine's

    def __bool__(self) -> bool:
        return bool(self.signals or self.rules)

    @property
    def reads_clock(self) -> bool:
        tested = {name for rule in self.rules for name in rule.tests}
        return bool(tested & {TIME_OF_DAY, WEEKDAY}) or any(not s.source for s in self.signals)

    @property
    def counts_seconds(self) -> bool:
        return any(signal.operation in ("since", "rate", "interval") for signal in self.signals)

    def document(
        self, sensors: dict[str, Any], usual: Chain, states: States, step: float
    ) -> dict[str, Any]:
        """Its keys of the model's document, with the sensors in their place among them."""
        rules = []
        for rule in self.rules:
            # A state that usually lasts for ever has no `next` there for the rule to fall back on.
            only = rule.overrides._replace(next=rule.overrides.next | np.isinf(usual.mean_stay()))
            rules.append(
                rule.conditions_document() | moves_document(rule.chain, states, step, only)
            )
        before = {key: getattr(self.spec, key) for key in ("timezone", "readings", "signals")}
        document = msgspec.to_builtins({key: part for key, part in before.items() if part})
        return dict(document, sensors=sensors) | ({"when": rules} if rules else {})


def read_context(
    spec: ContextSpec, sensors: Sequence[Sensor], usual: Chain, states: States, step: float
) -> Context:
    with at("timezone"):
        zone = find_zone(spec.timezone) if spec.timezone else None
    _check_names(spec, sensors)
    readings = []
    for name, entry in spec.readings.items():
        with at("readings", name):
            readings.append(make_reading(name, entry))
    received = {
        name: each
        for each in (*sensors, *readings)
        for name in each.names
        if name not in spec.signals and each.width == len(each.names)
    }
    with at("signals"):
        signals = read_signals(
            spec.signals, {n: sort_of(each) for n, each in received.items()}, step
        )
    _check_sensors_of(signals, sensors)
    subjects: dict[str, Measurement | Signal] = {**received, **{s.name: s for s in signals}}
    rules = []
    with at("when"):
        if len(spec.when) > MAX_RULES:
            raise UserError(f"the limit is {MAX_RULES} rules")
        for position, rule in enumerate(spec.when):
            with at(position):
                tests = read_tests(rule, subjects)
                rules.append(
                    Rule(rule, tests, *read_overriding(rule, spec, usual.initial, states, step))
                )
        check_rules(rules, subjects)
    used = {signal.source for signal in signals} | {name for rule in rules for name in rule.tests}
    for sensor in sensors:
        used.update(sensor.uses)
        for name in sensor.uses:
            if name not in subjects:
                with at("sensors", sensor.name, "of"):
                    raise unknown("reading, sensor or signal", name, subjects)
    for reading in readings:
        if reading.name not in used:
            problem = "no signal or rule uses it; use it, make it a sensor, or remove it"
            raise UserError(problem, "readings", reading.name)
    return Context(spec, tuple(readings), signals, tuple(rules), zone)


def _check_names(spec: ContextSpec, sensors: Sequence[Sensor]) -> None:
    taken = {word(name): name for sensor in sensors for name in sensor.names}
    for name in spec.signals:
        if taken.setdefault(word(name), name) != name:
            raise UserError(f"must be spelt as {taken[word(name)]!r} is", "signals", name)
    for name in spec.readings:
        if word(name) in taken:
            problem = "is also a sensor or signal, which signals and rules can use as it is"
            raise UserError(problem, "readings", name)
        taken[word(name)] = name
    if spec.when and RULE_KEY in taken:
        raise UserError(f"with rules, no sensor, reading or signal can be called `{RULE_KEY}`")


def _check_sensors_of(signals: Sequence[Signal], sensors: Sequence[Sensor]) -> None:
    sorts = {signal.name: signal.sort for signal in signals}
    for sensor in sensors:
        names = [name for name in sensor.names if name in sorts]
        with at("sensors", sensor.name):
            for key in ("hold", "reduce", "range", "missing_values"):
                if names and names == sensor.names and getattr(sensor.spec, key):
                    raise UserError(f"scores a signal, so `{key}` belongs to its source")
            for name in names:
                fits = sort_of(sensor) in (sorts[name], Sort.NUMBER)
                if not fits or sensor.width > len(sensor.names):
                    fix = (
                        "boolean"
                        if sorts[name] == Sort.TRUTH
                        else "gaussian, or categorical with `bins`"
                    )
                    raise UserError(
                        f"the signal {name} is {sorts[name].value}; use a type such as {fix}"
                    )
