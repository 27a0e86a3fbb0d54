"""Values that are worked out once a step, from a reading, a sensor, another signal or the clock."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum
from graphlib import CycleError, TopologicalSorter
from typing import Literal

from streamfilter.documents import Section
from streamfilter.durations import parse_duration
from streamfilter.errors import UserError, at, quoted, unknown
from streamfilter.hmm.measurement import Measurement, TrueOrFalse
from streamfilter.hmm.readings import Category
from streamfilter.hmm.values import LARGEST, Vocabulary

AVERAGES = ("average", "trend", "spread")
OPERATIONS = ("changed", "rose", "since", *AVERAGES, "rate", "baseline", "interval", "clock")
_OPTIONS = {"over": AVERAGES, "counter": ("rate",)}
_OPTIONS |= dict.fromkeys(("first", "scaled", "least_sd"), ("baseline",))
MAX_FIRST = 10**7


class Sort(Enum):
    """Of a value in a step."""

    TRUTH = "true or false"
    NUMBER = "a number"
    WORD = "a word"


def sort_of(measurement: Measurement) -> Sort:
    if isinstance(measurement, TrueOrFalse):
        return Sort.TRUTH
    return Sort.WORD if measurement.words or isinstance(measurement, Category) else Sort.NUMBER


class SignalSpec(Section, kw_only=True):
    changed: str | None = None
    rose: str | None = None
    since: str | None = None
    average: str | None = None
    trend: str | None = None
    spread: str | None = None
    rate: str | None = None
    baseline: str | None = None
    interval: str | None = None
    clock: Literal["hour", "weekday"] | None = None
    over: str | None = None
    counter: bool = False
    first: int | None = None
    scaled: bool = False
    least_sd: float = 0.0


@dataclass(frozen=True)
class Signal:
    name: str
    spec: SignalSpec
    operation: str  # for the clock: hour or weekday
    source: str  # empty for the clock
    over: float  # a duration or, without `step`, a count of steps

    @property
    def sort(self) -> Sort:
        return Sort.TRUTH if self.operation in ("changed", "rose") else Sort.NUMBER


def read_signals(
    specs: Mapping[str, SignalSpec], sorts: Mapping[str, Sort], step: float
) -> tuple[Signal, ...]:
    """Each after any that it is made from. `sorts` has the model's readings and sensors."""
    Vocabulary("signal", list(specs))
    names = Vocabulary("reading, sensor or signal", [*sorts, *specs])
    signals = {}
    for name, spec in specs.items():
        with at(name):
            signals[name] = _read_signal(name, spec, names, step)
    for signal in signals.values():
        if signal.operation == "interval" and signal.source in signals:
            raise UserError("needs a reading or a sensor, not a signal", signal.name, "interval")
        if signal.source:
            found = (
                signals[signal.source].sort if signal.source in signals else sorts[signal.source]
            )
            _check_source(signal, found)
    try:
        order = TopologicalSorter({name: [s.source] for name, s in signals.items()}).static_order()
        return tuple(signals[name] for name in order if name in signals)
    except CycleError as error:
        raise UserError(f"are made from each other: {', '.join(error.args[1][1:])}") from None


def _read_signal(name: str, spec: SignalSpec, names: Vocabulary, step: float) -> Signal:
    given = [key for key in OPERATIONS if getattr(spec, key) is not None]
    if len(given) != 1:
        raise UserError(f"needs exactly one of {', '.join(OPERATIONS)}")
    (operation,) = given
    for option, operations in _OPTIONS.items():
        if getattr(spec, option) not in (None, False) and operation not in operations:
            raise UserError(f"goes with {' or '.join(operations)}, not with {operation}", option)
    if spec.clock:
        return Signal(name, spec, spec.clock, "", 0.0)
    with at(operation):
        source = getattr(spec, operation)
        if source not in names:
            raise unknown(names.kind, source, names.names)
    if operation == "baseline" and not 1 + spec.scaled <= (spec.first or 0) <= MAX_FIRST:
        raise UserError(
            f"needs `first`: how many values show what is normal, from {1 + spec.scaled}"
        )
    if spec.least_sd and not (spec.scaled and 0 < spec.least_sd <= LARGEST):
        raise UserError("must be above 0, and goes with `scaled: true`", "least_sd")
    over = _read_over(spec.over, step) if operation in AVERAGES else 0.0
    return Signal(name, spec, operation, names.names[names.position(source)], over)


def _read_over(text: str | None, step: float) -> float:
    if text is None:
        raise UserError(f"needs `over`, such as `over: {'10m' if step else 10}`")
    with at("over"):
        if step:
            return parse_duration(text)
        if not text.replace(".", "", 1).isdecimal() or not 0 < float(text) < 1e15:
            raise UserError(f"{quoted(text)} is not a count of steps, and the model has no `step`")
    return float(text)


def _check_source(signal: Signal, found: Sort) -> None:
    if signal.operation in ("rose", "since") and found != Sort.TRUTH:
        wanted = Sort.TRUTH
    elif signal.operation not in ("changed", "interval") and found == Sort.WORD:
        wanted = Sort.NUMBER
    else:
        return
    problem = f"needs {wanted.value}, but {signal.source} is {found.value}"
    raise UserError(problem, signal.name, signal.operation)
