"""What every sensor type provides."""

import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

import msgspec
import numpy as np

from streamfilter.documents import Section
from streamfilter.durations import parse_duration
from streamfilter.errors import UserError, at
from streamfilter.hmm.jit import Floats, Ints
from streamfilter.hmm.values import LARGEST, BadValue, Vocabulary, number, word

Reduce = Literal["last", "any", "min", "max", "mean", "changed", "count"]
JsonNumber = Annotated[float, msgspec.Meta(ge=-LARGEST, le=LARGEST)]
MAX_WEIGHT = 1000

TYPES: dict[str, type["Sensor"]] = {}


class SensorSpec(Section, kw_only=True, tag_field="type"):
    weight: float = 1.0
    hold: str | None = None
    reduce: Reduce | None = None


class Channel(NamedTuple):
    """A name that readings arrive under, and the columns that its values fill."""

    name: str
    sensor: "Sensor"
    column: int  # among the readings' columns
    evidence: int  # among a step's
    width: int
    parse: Callable[[object], Any]  # to a float, or a list of them if wider than one
    native: Any  # the type of JSON values that need no parsing, if there is one

    def of(self, row: Floats) -> Floats:
        return row[..., self.column : self.column + self.width]

    def show(self, row: Floats) -> Any:
        """Its value in a row of the model's columns, as JSON."""
        return None if np.isnan(row[self.column]) else self.sensor.show(self.of(row))


class Sensor(ABC):
    """Turns values into a log-likelihood for each state. Its values are `width` columns."""

    Spec: ClassVar[type[SensorSpec]]
    reducers: tuple[Reduce, ...] = ("last", "min", "max", "mean", "count")  # the first is default
    native: Any = JsonNumber
    width = 1
    words: tuple[str, ...] = ()  # what the values stand for, unless they are plain numbers

    def __init_subclass__(cls) -> None:
        if "Spec" in vars(cls):
            TYPES[str(cls.Spec.__struct_config__.tag)] = cls

    def __init__(self, name: str, spec: SensorSpec, states: Vocabulary) -> None:
        self.name, self.spec, self.states = name, spec, states
        self.names = [name]
        self.weight = float(spec.weight)
        if not 0 < self.weight <= MAX_WEIGHT:
            raise UserError(f"must be above 0 and at most {MAX_WEIGHT}", "weight")
        with at("hold"):
            self.hold = parse_duration(spec.hold, allow_forever=True) if spec.hold else 0.0
        self.read(spec)
        self.reduce = spec.reduce or self.reducers[0]
        if self.reduce not in self.reducers:
            choices = ", ".join(self.reducers)
            raise UserError(f"{self.reduce} does not suit this sensor; use {choices}", "reduce")

    @abstractmethod
    def read(self, spec: Any) -> None:
        """Check the parameters and keep them as arrays."""

    @abstractmethod
    def parameters(self) -> dict[str, list[Any]]:
        """Each parameter's value for every state, as a model file holds it."""

    @abstractmethod
    def add_log_likelihood(self, values: Floats, column: int, scores: Floats) -> None:
        """Add the weighted log-likelihood of each row's value, unless it is missing."""

    @abstractmethod
    def sample(self, states: Ints, random: np.random.Generator) -> Floats:
        """One row of values for each of the given states."""

    @abstractmethod
    def estimate(self, values: Floats, beliefs: Floats) -> dict[str, Any]:
        """New parameters, from rows with a value and each row's chance of each state."""

    @abstractmethod
    def describe(self, state: int) -> str:
        """What the sensor shows in a state, in words."""

    @property
    def kind(self) -> str:
        """Of its values. Those of one kind cannot stand for those of another."""
        if self.reduce in ("count", "changed"):
            return self.reduce
        return "word" if self.words else "number" if self.native is JsonNumber else self.tag

    @property
    def tag(self) -> str:
        return str(self.Spec.__struct_config__.tag)

    def typical(self) -> Floats:
        """A few rows of values that between them speak for each state."""
        return np.arange(len(self.words), dtype=np.float64)[:, None]

    def log_likelihoods(self, values: Floats, column: int = 0) -> Floats:
        scores = np.zeros((len(values), len(self.states)))
        self.add_log_likelihood(np.ascontiguousarray(values), column, scores)
        return scores

    def tells_nothing(self) -> bool:
        return all(row == rows[0] for rows in self.parameters().values() for row in rows)

    def name_of(self, values: Floats) -> str:
        return ", ".join(f"{value:.4g}" for value in values)

    def certainties(self) -> list[str]:
        """Values that a state can never give."""
        return []

    def parse(self, value: object) -> Any:
        return number(value)

    def show(self, values: Floats) -> Any:
        """One channel's parsed value, as JSON that would be parsed to it."""
        return self.words[int(values[0])] if self.words else float(values[0])

    def channels(self, column: int) -> list[Channel]:
        width = self.width // len(self.names)
        parse, native = (_identity, None) if self.reduce == "count" else (self.parse, self.native)
        return [
            Channel(name, self, column + i * width, column + i * width, width, parse, native)
            for i, name in enumerate(self.names)
        ]

    def replace(self, **changes: Any) -> Self:
        return type(self)(self.name, msgspec.structs.replace(self.spec, **changes), self.states)

    def document(self) -> dict[str, Any]:
        document: dict[str, Any] = msgspec.to_builtins(self.spec, enc_hook=lambda a: a.tolist())
        for key, rows in self.parameters().items():
            document[key] = dict(zip(self.states.names, rows, strict=True))
        return document


def _identity(value: object) -> float:
    """A sensor that counts its readings takes any value, and need only tell them apart."""
    try:
        return number(value)
    except BadValue:
        text = (
            msgspec.json.encode(value)
            if isinstance(value, dict | list)
            else ascii(word(value)).encode()
        )
        return float(zlib.crc32(text))


def draw(probabilities: Floats, random: np.random.Generator) -> Ints:
    """One index from each row of probabilities."""
    limits = probabilities.cumsum(axis=1)
    return np.asarray((random.random((len(limits), 1)) * limits[:, -1:] >= limits).sum(axis=1))
