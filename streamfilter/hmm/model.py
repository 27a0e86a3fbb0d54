"""A hidden Markov model, and its form as a document."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Union

import numpy as np

from streamfilter.documents import convert
from streamfilter.durations import SECOND, YEAR, exact_duration, parse_duration
from streamfilter.errors import UserError, at, quoted, unknown
from streamfilter.hmm.chain import Chain
from streamfilter.hmm.context import Context, ContextSpec, read_context
from streamfilter.hmm.jit import Floats, Ints
from streamfilter.hmm.links import links_of, step_matrix
from streamfilter.hmm.measurement import Channel
from streamfilter.hmm.moves import moves_document, read_chain
from streamfilter.hmm.parameters import Numbers, check_probability, distribution
from streamfilter.hmm.phases import in_phases, phase_counts
from streamfilter.hmm.sensors import TYPES
from streamfilter.hmm.sensors.base import Sensor, SensorSpec
from streamfilter.hmm.states import MAX_STATES, States
from streamfilter.hmm.values import Vocabulary

FORMAT = 1
MAX_COLUMNS = 2000

if TYPE_CHECKING:
    AnySensorSpec = SensorSpec
else:
    AnySensorSpec = Union[tuple(sensor.Spec for sensor in TYPES.values())]  # noqa: UP007


class ModelSpec(ContextSpec, kw_only=True):
    format: int = FORMAT
    states: list[str]
    groups: dict[str, list[str]] = {}
    initial: Numbers | None = None
    step: str | None = None
    doubt: float = 0.0
    sensors: dict[str, AnySensorSpec] | None = None
    staged_from: dict[str, Any] | None = None
    fit: dict[str, Any] | None = None


@dataclass(frozen=True)
class Hmm:
    """A step's evidence has the sensors' columns first, then the other readings and signals.

    Beliefs are in *hidden* states: those of `states`, split into phases where a stay has a spread.
    """

    states: States
    chain: Chain  # where no rule matches
    sensors: tuple[Sensor, ...]
    step: float = 0.0  # its duration; 0 where each message is a step
    context: Context = field(default_factory=Context)
    doubt: float = 0.0  # the share of a belief that each step takes back to `initial`
    staged_from: dict[str, Any] | None = None  # the document that its stages were added to

    @classmethod
    def from_document(cls, document: Any) -> "Hmm":
        return cls.from_spec(convert(document, ModelSpec))

    @classmethod
    def from_spec(cls, spec: ModelSpec) -> "Hmm":
        if spec.format != FORMAT:
            raise UserError(f"this release reads format {FORMAT}; upgrade streamfilter", "format")
        states = States(spec.states, spec.groups)
        with at("step"):
            step = parse_duration(spec.step) if spec.step else 0.0
            if step and not SECOND / 1000 <= step <= 10 * YEAR:
                raise UserError("must be between 1ms and 10 years")
        for key, section in (("sensors", spec.sensors or {}), ("readings", spec.readings)):
            for name, entry in section.items():
                if not step and (entry.hold or entry.reduce):
                    raise UserError(
                        "`hold` and `reduce` need the model to have a `step`", key, name
                    )
        sensors = []
        for name, sensor in (spec.sensors or {}).items():
            with at("sensors", name):
                sensors.append(TYPES[str(sensor.__struct_config__.tag)](name, sensor, states))
        with at("sensors"):
            Vocabulary("sensor", [name for sensor in sensors for name in sensor.names])
            if sum(s.width for s in sensors) + len(spec.readings) + len(spec.signals) > MAX_COLUMNS:
                raise UserError(f"the limit is {MAX_COLUMNS:,} values in all, with any signals")
        with at("initial"):
            uniform = dict.fromkeys(states.published.names, 1 / len(states.published))
            initial = distribution(uniform if spec.initial is None else spec.initial, states)
        chain = read_chain(spec, initial, states, step)
        context = read_context(spec, sensors, chain, states, step)
        check_probability(spec.doubt, "doubt")
        model = cls(states, chain, tuple(sensors), step, context, spec.doubt, spec.staged_from)
        if model.size > MAX_STATES:
            problem = f"these spreads take {model.size:,} phases, and the limit is {MAX_STATES:,}"
            raise UserError(f"{problem}; widen them", "dwell")
        return model

    @cached_property
    def placed(self) -> list[tuple[Sensor, int]]:
        """Each sensor and the first of its columns of evidence."""
        starts = np.cumsum([0, *(sensor.width for sensor in self.sensors)]).tolist()
        return list(zip(self.sensors, starts, strict=False))

    @cached_property
    def columns(self) -> dict[str, int]:
        """Where each name's value is in a step's evidence."""
        columns = {
            name: column + i * (sensor.width // len(sensor.names))
            for sensor, column in self.placed
            for i, name in enumerate(sensor.names)
        }
        others = [r.name for r in self.context.readings] + [s.name for s in self.context.signals]
        others = [name for name in others if name not in columns]
        return columns | {name: i for i, name in enumerate(others, self.scored_width)}

    @cached_property
    def channels(self) -> dict[str, Channel]:
        """All that inputs may feed."""
        channels, column = {}, 0
        signals = {signal.name for signal in self.context.signals}
        for measurement in (*self.sensors, *self.context.readings):
            for name in measurement.names:
                if name not in signals:
                    channels[name] = measurement.channel(name, column, self.columns[name])
                    column += channels[name].width
        return channels

    @cached_property
    def width(self) -> int:
        """The columns that readings come in."""
        return sum(channel.width for channel in self.channels.values())

    @cached_property
    def scored_width(self) -> int:
        return sum(sensor.width for sensor in self.sensors)

    @cached_property
    def evidence_width(self) -> int:
        return self.width + len(self.context.signals)

    @property
    def published(self) -> Vocabulary:
        """The states that outputs know: a group stands for its members."""
        return self.states.published

    @cached_property
    def state_of(self) -> Ints:
        """Each hidden state's position in `states`."""
        return np.repeat(np.arange(len(self.states)), phase_counts(self.chains))

    @property
    def size(self) -> int:
        return len(self.state_of)

    @property
    def hidden_names(self) -> list[str]:
        phases = np.arange(self.size) - np.searchsorted(self.state_of, self.state_of)
        names = (self.states.names[state] for state in self.state_of)
        return [f"{n} #{phase + 1}" if phase else n for n, phase in zip(names, phases, strict=True)]

    @cached_property
    def group_of(self) -> Ints:
        """Each hidden state's position among the published ones."""
        return self.states.group_of[self.state_of]

    def by_group(self, beliefs: Floats) -> Floats:
        """Beliefs in the hidden states to beliefs in the published ones."""
        return _summed(beliefs, self.group_of)

    def by_state(self, beliefs: Floats) -> Floats:
        """Beliefs in the hidden states to beliefs in `states`."""
        return _summed(beliefs, self.state_of)

    @property
    def chains(self) -> list[Chain]:
        """By rule: first the usual one, then each rule's."""
        return [self.chain, *(rule.chain for rule in self.context.rules)]

    def with_chains(self, chains: list[Chain]) -> "Hmm":
        rules = (replace(r, chain=c) for r, c in zip(self.context.rules, chains[1:], strict=True))
        return replace(self, chain=chains[0], context=replace(self.context, rules=tuple(rules)))

    @cached_property
    def hidden_chains(self) -> list[Chain]:
        return [in_phases(chain, np.bincount(self.state_of)) for chain in self.chains]

    @property
    def hidden(self) -> Chain:
        """Where no rule matches."""
        return self.hidden_chains[0]

    @cached_property
    def transitions(self) -> Floats:
        """That move a belief: between hidden states, by rule. Forecasts do without `doubt`."""
        moves = np.array(list(map(step_matrix, self.hidden_chains)))
        return np.asarray((1 - self.doubt) * moves + self.doubt * self.hidden.initial)

    @cached_property
    def links(self) -> Ints:
        return links_of(self.transitions)

    def channel(self, name: str) -> Channel:
        for channel in self.channels.values():
            if channel.name.casefold() == name.strip().casefold():
                return channel
        if name in self.columns:
            raise UserError(f"{quoted(name)} is a signal, which is worked out and not received")
        raise unknown("sensor", name, self.channels)

    def with_only(self, names: list[str]) -> "Hmm":
        """These sensors, and any worked out from them alone. It fails if a rule needs another."""
        sources = {signal.name: signal.source for signal in self.context.signals}

        def lineage(name: str) -> set[str]:
            return {name} | lineage(sources.get(name, "")) if name else set()

        needs = {s.name: set().union(*map(lineage, s.uses or s.names)) for s in self.sensors}
        known = Vocabulary("sensor", list({*self.columns, *needs}))
        chosen = {known.names[known.position(name)] for name in names}
        kept = [
            sensor.name
            for sensor in self.sensors
            if chosen & {sensor.name, *sensor.names} or needs[sensor.name] <= chosen | set(sources)
        ]
        tested = (lineage(name) for rule in self.context.rules for name in rule.tests)
        used = set(kept).union(*tested, *(needs[name] for name in kept))
        document = self.document()
        for key in ("sensors", "signals", "readings"):
            document[key] = {n: part for n, part in document.get(key, {}).items() if n in used}
        return self.from_document(document)

    def log_likelihoods(self, evidence: Floats) -> Floats:
        """Rows by hidden states, from rows of evidence."""
        scores = np.zeros((len(evidence), len(self.states)))
        for sensor, column in self.placed:
            sensor.add_log_likelihood(*self.shown_to(sensor, column, evidence), scores)
        return self.for_phases(scores)

    def shown_to(self, sensor: Sensor, column: int, evidence: Floats) -> tuple[Floats, int]:
        """The table that a placed sensor scores, and its first column in that."""
        if not sensor.uses:
            return evidence, column
        return evidence.take([self.columns[name] for name in sensor.uses], axis=1), 0

    def for_phases(self, scores: Floats) -> Floats:
        return scores if self.size == len(self.states) else scores.take(self.state_of, axis=-1)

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
        states = self.states
        initial = zip(states.names, self.chain.initial.tolist(), strict=True)
        document = {
            "states": states.names,
            "groups": states.groups,
            "initial": {name: share for name, share in initial if share or not states.groups},
            "step": self.step and exact_duration(self.step),
            "doubt": self.doubt,
        }
        document = {key: part for key, part in document.items() if part}
        document |= moves_document(self.chain, states, self.step)
        sensors = {sensor.name: sensor.document() for sensor in self.sensors}
        document |= self.context.document(sensors, self.chain, states, self.step)
        return document | ({"staged_from": self.staged_from} if self.staged_from else {})


def _summed(beliefs: Floats, into: Ints) -> Floats:
    count = int(into.max()) + 1
    return beliefs if count == len(into) else beliefs @ np.eye(count)[into]
