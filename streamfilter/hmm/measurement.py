"""What sensors and readings share: values that arrive under a name, and are read and held."""

import zlib
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
import numpy as np

from streamfilter.documents import Section
from streamfilter.durations import parse_duration
from streamfilter.errors import UserError, at, quoted
from streamfilter.hmm.jit import Floats
from streamfilter.hmm.values import (
    ANY_OTHER,
    LARGEST,
    MISSING,
    MISSING_WORDS,
    WITH_UNIT,
    BadValue,
    number,
    word,
)

Reduce = Literal["last", "any", "min", "max", "mean", "changed", "count"]
JsonNumber = Annotated[float, msgspec.Meta(ge=-LARGEST, le=LARGEST)]
TRUTH = dict.fromkeys(("true", "on", "yes", "1"), 1.0) | dict.fromkeys(
    ("false", "off", "no", "0"), 0.0
)


class MeasurementSpec(Section, kw_only=True, tag_field="type"):
    hold: str | None = None
    reduce: Reduce | None = None
    range: list[float] = []
    missing_values: list[str] = []


class Channel(NamedTuple):
    """A name that values arrive under, and the columns that they fill."""

    name: str
    sensor: "Measurement"
    column: int  # among the readings' columns
    evidence: int  # among a step's
    width: int
    parse: Callable[[object], Any]  # to a float, or a list of them if wider than one
    native: Any  # the type of JSON values that need no parsing, if there is one

    def of(self, row: Floats) -> Floats:
        return row[..., self.column : self.column + self.width]

    def show(self, row: Floats) -> Any:
        """Its value in a row of the readings' columns, as JSON."""
        return None if np.isnan(row[self.column]) else self.sensor.show(self.of(row))


class Measurement:
    """Its values are `width` columns."""

    reducers: tuple[Reduce, ...] = ("last", "min", "max", "mean", "count")  # the first is default
    native: Any = JsonNumber
    width = 1
    words: tuple[str, ...] = ()  # what the values stand for, unless they are plain numbers

    def __init__(self, name: str, spec: MeasurementSpec) -> None:
        self.name, self.names, self.tag = name, [name], str(spec.__struct_config__.tag)
        with at("hold"):
            self.hold = parse_duration(spec.hold, allow_forever=True) if spec.hold else 0.0
        self.read(spec)
        self.reduce = spec.reduce or self.reducers[0]
        if self.reduce not in self.reducers:
            choices = ", ".join(self.reducers)
            raise UserError(f"{self.reduce} does not suit this type; use {choices}", "reduce")
        self.range, self._missing = spec.range, set(map(word, spec.missing_values))
        if spec.range and (self.native is not JsonNumber or np.diff(spec.range).tolist() <= [0]):
            raise UserError("is for numbers, and is written like [-40, 125]", "range")
        if len(spec.range) > 2:
            raise UserError("takes the lowest and the highest value", "range")

    def read(self, spec: Any) -> None:
        """Check the parameters and keep them."""

    @property
    def kind(self) -> str:
        """Of its values. Those of one kind cannot stand for those of another."""
        if self.reduce in ("count", "changed"):
            return self.reduce
        return "word" if self.words else "number" if self.native is JsonNumber else self.tag

    def parse(self, value: object) -> Any:
        return number(value)

    def show(self, values: Floats) -> Any:
        """One channel's parsed value, as JSON that would be parsed to it."""
        return self.words[int(values[0])] if self.words else float(values[0])

    def _if_meant(self, parse: Callable[[object], Any], value: object) -> Any:
        is_listed = not isinstance(value, dict | list) and word(value) in self._missing
        if is_listed or (self.range and not self.range[0] <= number(value) <= self.range[1]):
            return parse(None)
        if (
            isinstance(value, str)
            and WITH_UNIT.fullmatch(value.strip())
            and self.native is JsonNumber
        ):
            return self._if_meant(parse, number(value))
        return parse(value)

    def channel(self, name: str, column: int, evidence: int) -> Channel:
        parse, native = (identity, None) if self.reduce == "count" else (self.parse, self.native)
        if self.range or self._missing:
            parse, native = partial(self._if_meant, parse), None
        if self.range and not self._missing and self.reduce != "count":
            native = Annotated[float, msgspec.Meta(ge=self.range[0], le=self.range[1])]
        return Channel(name, self, column, evidence, self.width // len(self.names), parse, native)


class TrueOrFalse(Measurement):
    reducers = ("any", "last", "min", "max", "changed")
    words = ("false", "true")

    def read(self, spec: Any) -> None:
        true = dict.fromkeys(map(word, spec.true_values), 1.0)
        false = dict.fromkeys(map(word, spec.false_values), 0.0)
        if both := true.keys() & false.keys():
            raise UserError(f"{min(both)!r} is in true_values too", "false_values")
        self._meanings = dict.fromkeys(MISSING_WORDS, MISSING) | TRUTH | true | false
        self.native = bool if (self.parse(True), self.parse(False)) == (1, 0) else None

    def parse(self, value: object) -> float:
        meaning = MISSING if value is None else self._meanings.get(word(value))
        if meaning is not None:
            return meaning
        if ANY_OTHER in self._meanings and self.reduce != "changed":
            return self._meanings[ANY_OTHER]
        if self.reduce == "changed":  # a counter or a dial changes too
            return number(value)
        raise BadValue(f"{quoted(value)} is neither true nor false")

    def show(self, values: Floats) -> Any:
        if values[0] not in (0, 1):
            return float(values[0])
        if self.native:
            return bool(values[0])
        return next(text for text, meaning in self._meanings.items() if meaning == values[0])


def identity(value: object) -> float:
    """A number that tells any value from others. A number stands for itself."""
    try:
        return number(value)
    except BadValue:
        if isinstance(value, dict | list):
            return float(zlib.crc32(ascii(value).encode()))
        return float(zlib.crc32(ascii(word(value)).encode()))
