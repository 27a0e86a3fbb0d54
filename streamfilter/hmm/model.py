"""A hidden Markov model, and its form as a document."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Union

import numpy as np

from streamfilter.documents import Section, convert
from streamfilter.durations import SECOND, YEAR, exact_duration, parse_duration
from streamfilter.errors import UserError, at, quoted, unknown
from streamfilter.hmm.chain import Chain
from streamfilter.hmm.jit import Floats, Ints
from streamfilter.hmm.parameters import Numbers, distribution, distributions, in_order
from streamfilter.hmm.sensors import TYPES
from streamfilter.hmm.sensors.base import Channel, Sensor, SensorSpec
from streamfilter.hmm.values import Vocabulary

FORMAT = 1
MAX_STATES = 1000
MAX_COLUMNS = 2000

if TYPE_CHECKING:
    AnySensorSpec = SensorSpec
else:
    AnySensorSpec = Union[tuple(sensor.Spec for sensor in TYPES.values())]  # noqa: UP007


class ModelSpec(Section, kw_only=True):
    format: int = FORMAT
    states: list[str]
    initial: Numbers | None = None
    transitions: dict[str, Numbers] | list[Numbers] | None = None
    step: str | None = None
    dwell: dict[str, str] | list[str] | None = None
    next: dict[str, Numbers | str] | list[Numbers | str] | None = None
    sensors: dict[str, AnySensorSpec] | None = None
    fit: dict[str, Any] | None = None


@dataclass(frozen=True)
class Hmm:
    states: Vocabulary
    chain: Chain
    sensors: tuple[Sensor, ...]
    step: float = 0.0  # its duration; 0 where each message is a step

    @classmethod
    def from_document(cls, document: Any) -> "Hmm":
        return cls.from_spec(convert(document, ModelSpec))

    @classmethod
    def from_spec(cls, spec: ModelSpec) -> "Hmm":
        if spec.format != FORMAT:
            raise UserError(f"this release reads format {FORMAT}; upgrade streamfilter", "format")
        with at("states"):
            states = _read_states(spec.states)
        with at("step"):
            step = parse_duration(spec.step) if spec.step else 0.0
            if step and not SECOND / 1000 <= step <= 10 * YEAR:
                raise UserError("must be between 1ms and 10 years")
        sensors = []
        for name, sensor in (spec.sensors or {}).items():
            with at("sensors", name):
                if not step and (sensor.hold or sensor.reduce):
                    raise UserError("`hold` and `reduce` need the model to have a `step`")
                sensors.append(TYPES[str(sensor.__struct_config__.tag)](name, sensor, states))
        with at("sensors"):
            Vocabulary("sensor", [name for sensor in sensors for name in sensor.names])
            if sum(sensor.width for sensor in sensors) > MAX_COLUMNS:
                raise UserError(f"the limit is {MAX_COLUMNS:,} values in all")
        return cls(states, _read_chain(spec, states, step), tuple(sensors), step)

    @cached_property
    def placed(self) -> list[tuple[Sensor, int]]:
        """Each sensor and the first of its columns."""
        starts = np.cumsum([0, *(sensor.width for sensor in self.sensors)]).tolist()
        return list(zip(self.sensors, starts, strict=False))

    @cached_property
    def channels(self) -> dict[str, Channel]:
        return {c.name: c for sensor, column in self.placed for c in sensor.channels(column)}

    @cached_property
    def width(self) -> int:
        return sum(sensor.width for sensor in self.sensors)

    @property
    def evidence_width(self) -> int:
        """The columns of a step's evidence. Readings come in `width` columns."""
        return self.width

    @property
    def published(self) -> Vocabulary:
        """The states that outputs know."""
        return self.states

    @cached_property
    def group_of(self) -> Ints:
        """Each state's position among the published ones."""
        return np.arange(len(self.states))

    @cached_property
    def members(self) -> Floats:
        """States by published states: 1 where it belongs."""
        return np.eye(len(self.published))[self.group_of]

    @cached_property
    def transitions(self) -> Floats:
        """The matrices that a step may take."""
        return np.array([self.chain.transitions])

    def channel(self, name: str) -> Channel:
        for channel in self.channels.values():
            if channel.name.casefold() == name.strip().casefold():
                return channel
        raise unknown("sensor", name, self.channels)

    def log_likelihoods(self, values: Floats) -> Floats:
        """Rows by states, from rows of values."""
        scores = np.zeros((len(values), len(self.states)))
        for sensor, column in self.placed:
            sensor.add_log_likelihood(values, column, scores)
        return scores

    def steps_in(self, horizon: str) -> float:
        """A horizon, given as a count of steps or as a duration."""
        if horizon.isascii() and horizon.isdigit() and len(horizon) < 16:
            return int(horizon)
        if not self.step:
            raise UserError(
                f"{quoted(horizon)} is not a count of steps, and the model has no `step`"
            )
        steps = parse_duration(horizon) / self.step
        if self.chain.rates is None and not steps.is_integer():
            raise UserError(f"{horizon} is not a whole number of the model's steps")
        return steps

    def document(self) -> dict[str, Any]:
        def by_state(items: Any) -> dict[str, Any]:
            return dict(zip(self.states.names, items, strict=True))

        chain = self.chain
        document = {"states": self.states.names, "initial": by_state(chain.initial.tolist())}
        if self.step:
            document["step"] = exact_duration(self.step)
        if chain.rates is None:
            document["transitions"] = by_state(map(by_state, chain.transitions.tolist()))
        else:
            stays = chain.mean_stay()
            document["dwell"] = by_state(exact_duration(stay * self.step) for stay in stays)
            document["next"] = {
                state: {to: float(rate * stay) for to, rate in by_state(row).items() if rate > 0}
                for state, row, stay in zip(self.states.names, chain.rates, stays, strict=True)
                if stay < math.inf
            }
        return document | {"sensors": {sensor.name: sensor.document() for sensor in self.sensors}}


def _read_states(names: list[str]) -> Vocabulary:
    if not 1 <= len(names) <= MAX_STATES:
        raise UserError(f"list between 1 and {MAX_STATES:,} states")
    for name in names:
        if not name.strip() or not name.isprintable():
            raise UserError(f"{quoted(name)} cannot be a state's name")
    return Vocabulary("state", names)


def _read_chain(spec: ModelSpec, states: Vocabulary, step: float) -> Chain:
    with at("initial"):
        uniform = [1 / len(states)] * len(states)
        initial = distribution(uniform if spec.initial is None else spec.initial, states)
    if (spec.transitions is None) == (spec.dwell is None):
        raise UserError("give either `transitions`, or `dwell` with a `step`")
    if spec.dwell is None:
        if spec.next is not None:
            raise UserError("goes with `dwell`; `transitions` already says what comes next", "next")
        return Chain(initial, distributions("transitions", spec.transitions, states, states))
    if not step:
        raise UserError("needs the model to have a `step`, such as `step: 10s`", "dwell")
    with at("dwell"):
        stays = in_order(spec.dwell, states)
    with at("next"):
        successors = in_order(spec.next or {}, states, default={})
    rates = np.zeros((len(states), len(states)))
    for i, name in enumerate(states.names):
        with at("dwell", name):
            stay = parse_duration(stays[i], allow_forever=True)
            if stay < math.inf and len(states) == 1:
                raise UserError("the only state must last `forever`")
        if stay < math.inf:
            with at("next", name):
                rates[i] = _read_successors(successors[i], states, i) * step / stay
    return Chain.from_rates(initial, rates)


def _read_successors(given: Numbers | str, states: Vocabulary, origin: int) -> Floats:
    if not given:
        return np.where(np.arange(len(states)) == origin, 0, 1 / (len(states) - 1))
    shares = distribution({given: 1.0} if isinstance(given, str) else given, states)
    if shares[origin]:
        raise UserError("a state cannot lead to itself; its `dwell` says how long it stays")
    return shares
