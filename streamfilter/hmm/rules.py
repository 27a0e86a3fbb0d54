"""Rules: when the states move otherwise than usual."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import msgspec

from streamfilter.documents import Section
from streamfilter.durations import DAY, SECOND
from streamfilter.errors import UserError, at, quoted, unknown
from streamfilter.hmm.chain import Chain
from streamfilter.hmm.measurement import TRUTH, Measurement
from streamfilter.hmm.moves import MovesSpec, Overrides
from streamfilter.hmm.signals import Signal, Sort, sort_of
from streamfilter.hmm.values import BadValue, Vocabulary, number, word

MAX_RULES = 100
# Two things that a rule may test, beside what has a name.
TIME_OF_DAY, WEEKDAY = "\0time of day", "\0weekday"
DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")

Range = tuple[float, float]  # both ends are in it


class BoundsSpec(Section, kw_only=True):
    above: float | None = None
    below: float | None = None


class RuleSpec(MovesSpec, kw_only=True):
    conditions: dict[str, BoundsSpec | list[str]] = msgspec.field(default_factory=dict, name="if")
    during: list[str] = []
    days: list[str] = []


@dataclass(frozen=True)
class Rule:
    spec: RuleSpec
    tests: dict[str, list[Range]]  # it matches if each value is in one of its ranges
    chain: Chain
    overrides: Overrides

    def __str__(self) -> str:
        parts = [f"{name} is {_spell(wanted)}" for name, wanted in self.spec.conditions.items()]
        words = [f"if {' and '.join(parts)}"] if parts else []
        words += [f"during {' or '.join(self.spec.during)}"] if self.spec.during else []
        return ", ".join(words + ([f"on {' or '.join(self.spec.days)}"] if self.spec.days else []))

    def conditions_document(self) -> dict[str, Any]:
        def plain(wanted: BoundsSpec | list[str]) -> Any:
            if isinstance(wanted, BoundsSpec):
                return msgspec.to_builtins(wanted)
            values = [{"true": True, "false": False}.get(text, text) for text in wanted]
            return values[0] if len(values) == 1 else values

        conditions = {name: plain(wanted) for name, wanted in self.spec.conditions.items()}
        document = {
            "if": conditions,
            "during": list(self.spec.during),
            "days": list(self.spec.days),
        }
        return {key: part for key, part in document.items() if part}


def _spell(wanted: BoundsSpec | list[str]) -> str:
    if isinstance(wanted, list):
        return " or ".join(wanted)
    return " and ".join(f"{key} {bound:g}" for key, bound in msgspec.to_builtins(wanted).items())


def read_tests(
    spec: RuleSpec, subjects: Mapping[str, Measurement | Signal]
) -> dict[str, list[Range]]:
    names, tests = Vocabulary("reading, sensor or signal", list(subjects)), {}
    for given, wanted in spec.conditions.items():
        with at("if", given):
            name = names.names[names.position(given)]
            if name in tests:
                raise UserError("is tested twice")
            tests[name] = _read_ranges(wanted, subjects[name])
    if spec.during:
        with at("during"):
            tests[TIME_OF_DAY] = [part for text in spec.during for part in _read_hours(text)]
    if spec.days:
        with at("days"):
            tests[WEEKDAY] = [(day, day) for text in spec.days for day in _read_days(text)]
    if not tests:
        raise UserError("needs `if`, `during` or `days`, or it would always match")
    return tests


def _read_ranges(wanted: BoundsSpec | list[str], subject: Measurement | Signal) -> list[Range]:
    sort = subject.sort if isinstance(subject, Signal) else sort_of(subject)
    if isinstance(wanted, list):
        values = [_read_value(text, subject, sort) for text in wanted]
        if not values or any(map(math.isnan, values)):
            raise UserError("can never match, as a missing value matches nothing")
        return [(value, value) for value in values]
    if sort != Sort.NUMBER:
        raise UserError(f"is {sort.value}, so it cannot be above or below anything")
    if wanted.above is None and wanted.below is None:
        raise UserError("needs `above` or `below`")
    low = -math.inf if wanted.above is None else math.nextafter(wanted.above, math.inf)
    return [(low, math.inf if wanted.below is None else math.nextafter(wanted.below, -math.inf))]


def _read_value(text: str, subject: Measurement | Signal, sort: Sort) -> float:
    try:
        if isinstance(subject, Measurement) and subject.reduce not in ("changed", "count"):
            return float(subject.parse(text))
        if isinstance(subject, Signal) and subject.operation == "weekday" and text.isalpha():
            return _read_day(text)
        if sort == Sort.TRUTH and word(text) not in TRUTH:
            raise BadValue(f"{quoted(text)} is neither true nor false")
        return TRUTH[word(text)] if sort == Sort.TRUTH else number(text)
    except BadValue as error:
        raise UserError(str(error)) from None


def _read_days(text: str) -> list[float]:
    """One, or a range such as `fri-mon`."""
    first, _, last = text.partition("-")
    start, end = _read_day(first), _read_day(last or first)
    return [(start + later) % 7 for later in range(int(end - start) % 7 + 1)]


def _read_day(text: str) -> float:
    name = text.strip().casefold()
    for day, spelling in enumerate(DAYS):
        if len(name) >= 3 and spelling.startswith(name):
            return float(day)
    raise unknown("day", name, [spelling[:3] for spelling in DAYS])


def _read_hours(text: str) -> list[Range]:
    """From its start up to its end, which may be on the next day."""
    clock = r"\s*(\d\d?)[:.]([0-5]\d)(?::([0-5]\d))?\s*"
    parts = (
        [int(part or 0) for part in m.groups()]
        if (m := re.fullmatch(f"{clock}(?:[-–—]|to){clock}", text))
        else [99] * 6
    )
    start, end = (
        (h * 3600 + minutes * 60 + s) * SECOND for h, minutes, s in (parts[:3], parts[3:])
    )
    if max(start, end) > DAY:
        raise UserError(f"{quoted(text)} is not a stretch of the day; write it like 23:00-07:00")
    if start == end:
        raise UserError(f"{text} can never match; all day is 00:00-24:00")
    return [(start, end - 1)] if start < end else [(0, end - 1), (start, DAY - 1)]
