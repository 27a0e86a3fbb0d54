"""The Python interface."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import Any, Self

import msgspec
import numpy as np

from streamfilter.config import load
from streamfilter.data.source import Options, Source, wants_times
from streamfilter.data.tables import EMPTY, in_memory
from streamfilter.documents import convert
from streamfilter.durations import SECOND
from streamfilter.engine.settings import Settings
from streamfilter.errors import UserError
from streamfilter.hmm import baum_welch, inference, sampling
from streamfilter.hmm.chain import normalised
from streamfilter.hmm.from_hmmlearn import hmmlearn_document
from streamfilter.hmm.jit import Floats
from streamfilter.hmm.model import Hmm
from streamfilter.hmm.parameters import distribution
from streamfilter.learning.fit import fit
from streamfilter.learning.model_file import write_model
from streamfilter.learning.request import Request
from streamfilter.learning.sklearn_trees import forest_document
from streamfilter.messages.plan import SettingsSpec, default_settings, read_settings
from streamfilter.offline.evaluate import evaluate
from streamfilter.offline.playback import Playback
from streamfilter.offline.simulation import Simulation
from streamfilter.offline.steps import Steps, arrange
from streamfilter.tracking import Tracker
from streamfilter.zones import find_zone

Data = Any  # a mapping of sensor to values, or a DataFrame
SAMPLES_BEGIN = 1_767_571_200 * SECOND  # Monday 5 January 2026, in UTC


class Model:
    """A hidden Markov model.

    Methods that take `data` answer with one row for each of its rows. `entity` names a column that
    splits it into separate sequences, and `time` one that holds its stamps; a model with a `step`
    finds a column or index of dates, or one called `time`, by itself.
    Without times, each row is one step.
    """

    def __init__(self, document: Mapping[str, Any] | Hmm) -> None:
        """From a mapping with the keys of a model file."""
        self._hmm = document if isinstance(document, Hmm) else Hmm.from_document(document)
        self._settings = default_settings(self._hmm)
        self.record: dict[str, Any] = {}  # of the `learn` that made it

    @classmethod
    def _with_settings(cls, hmm: Hmm, settings: Settings) -> Self:
        model = cls(hmm)
        model._settings = settings
        return model

    @classmethod
    def load(cls, path: str | PathLike[str], filter: str | None = None) -> Self:
        """From a model file, or from a filter of a config, whose settings then apply."""
        loaded = load(Path(path))
        if isinstance(loaded, Hmm):
            return cls(loaded)
        with _naming_arguments():
            plan = loaded.plan(filter)
        return cls._with_settings(plan.model, plan.settings)

    @classmethod
    def from_hmmlearn(
        cls, model: Any, states: Sequence[str] | None = None, sensors: Sequence[str] | None = None
    ) -> Self:
        """From a Gaussian, Categorical, Poisson or 1-D GMM model. Sensors default to x0, x1…"""
        return cls(hmmlearn_document(model, states, sensors))

    @classmethod
    def from_sklearn(
        cls,
        forest: Any,
        sensors: Sequence[str] | None = None,
        *,
        dwell: float = 20,
        weight: float = 0.5,
    ) -> Self:
        """From a fitted forest of classifying trees. A state lasts `dwell` rows on average."""
        sensor = forest_document(forest, sensors)
        count = len(forest.classes_)
        moves = np.eye(count) * (1 - 1 / dwell) + (1 - np.eye(count)) / (dwell * max(count - 1, 1))
        return cls(
            {
                "states": forest.classes_,
                "initial": sensor["prior"],
                "transitions": normalised(moves),
                "readings": {name: {"type": "number"} for name in sensor["of"]},
                "sensors": {"forest": sensor | {"weight": weight}},
            }
        )

    @classmethod
    def learn(
        cls,
        data: Data,
        *,
        model: "Model | None" = None,
        step: str | timedelta | None = None,
        entity: str | None = None,
        time: str | None = None,
        timezone: str | None = None,
        **options: Any,
    ) -> Self:
        """The command line's `fit`, with its options: `label`, `states`, `sensors` and so on."""
        with _naming_arguments():
            start = model._hmm if model else None
            if isinstance(options.get("sensors"), str):
                options["sensors"] = options["sensors"].split(",")
            if start and options.get("sensors"):
                start = start.with_only(list(options["sensors"]))
            settings = model._settings if model else Settings()
            request = Request(
                start=start, settings=settings, step=_spelt(step) if step else None, **options
            )
            columns = _columns(data, wants_time=True)
            dated = next((name for name, cells in columns.items() if _holds_times(cells)), None)
            if dated and not time and not (step or (start and wants_times(start, settings))):
                columns["time"], dated = columns.pop(dated), None  # it only gives the rows' order
            zone = find_zone(timezone) if timezone else (start and start.context.zone) or UTC
            said = Options(entity, time or dated, request.label, zone)
            document = fit(in_memory(columns), said, request)
        learned = cls(document)
        learned.record = document["fit"]
        if model and learned._hmm.step == model._hmm.step:
            learned._settings = settings
        return learned

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.to_dict(),), {"_settings": self._settings, "record": self.record}

    def tracker(self, **keys: Any) -> Tracker:
        """To feed one reading at a time. It takes a filter's keys, such as `until=["idle"]`."""
        spec = convert(keys, SettingsSpec)
        settings = read_settings(spec, self._hmm, stamped=True) if keys else self._settings
        return Tracker(self._hmm, settings)

    def evaluate(
        self, data: Data, label: str, *, entity: str | None = None, time: str | None = None
    ) -> dict[str, Any]:
        """The scores of the command line's `evaluate`."""
        with _naming_arguments():
            return msgspec.structs.asdict(evaluate(self._source(data, entity, time, label)))

    @property
    def states(self) -> list[str]:
        """As results have them: a group stands for its members."""
        return list(self._hmm.published.names)

    @property
    def hidden_states(self) -> list[str]:
        """As the model lists them, and as `initial` and `transitions` have them."""
        return list(self._hmm.states.names)

    @property
    def initial(self) -> Floats:
        return self._hmm.chain.initial.copy()

    @property
    def transitions(self) -> Floats:
        """For one step in which no rule matches: from, then to."""
        return self._hmm.chain.transitions.copy()

    def __repr__(self) -> str:
        return f"Model(states={self.states}, sensors={list(self._hmm.channels)})"

    def to_dict(self) -> dict[str, Any]:
        return self._hmm.document()

    def save(self, path: str | PathLike[str]) -> None:
        write_model(self.to_dict() | ({"fit": self.record} if self.record else {}), Path(path))

    def filter(
        self, data: Data, *, entity: str | None = None, time: str | None = None, frame: bool = False
    ) -> Any:
        """Each row's belief, given the rows up to it: an array, or with `frame` a DataFrame."""
        with _naming_arguments():
            source = self._source(data, entity, time)
            if source.time:
                summaries, beliefs = Playback(source).reports(source.whole())
                beliefs[summaries["step"] == 0] = self._hmm.by_group(self._hmm.hidden.initial)
            else:
                steps = arrange(self._hmm, source.settings, source.whole())
                hidden = inference.filtered(self._hmm, steps.sequences).beliefs
                beliefs = self._hmm.by_group(hidden[steps.of_row])
        return self._framed(beliefs, data) if frame else beliefs

    def smooth(
        self, data: Data, *, entity: str | None = None, time: str | None = None, frame: bool = False
    ) -> Any:
        """Each row's belief, given all rows."""
        steps = self._steps(data, entity, time)
        hidden = inference.smoothed(self._hmm, steps.sequences).beliefs
        beliefs = self._hmm.by_group(hidden[steps.of_row])
        return self._framed(beliefs, data) if frame else beliefs

    def _framed(self, beliefs: Floats, data: Data) -> Any:
        return import_module("pandas").DataFrame(beliefs, getattr(data, "index", None), self.states)

    def viterbi(
        self, data: Data, *, entity: str | None = None, time: str | None = None
    ) -> list[str]:
        """The most probable path."""
        steps = self._steps(data, entity, time)
        path = inference.best_path(self._hmm, steps.sequences)[steps.of_row]
        names: list[str] = np.array(self.states, object)[self._hmm.group_of].take(path).tolist()
        return names

    def log_likelihood(
        self, data: Data, *, entity: str | None = None, time: str | None = None
    ) -> float:
        result = inference.filtered(self._hmm, self._steps(data, entity, time).sequences)
        return -np.inf if result.impossible else float(result.log_likelihood)

    def fit(
        self,
        data: Data,
        iterations: int = 500,
        *,
        tolerance: float = baum_welch.TOLERANCE,
        entity: str | None = None,
        time: str | None = None,
        label: str | None = None,
    ) -> Self:
        """A new model, by Baum-Welch from this one. `label` names a column of known states."""
        sequences = self._steps(data, entity, time, label).sequences
        learned = baum_welch.learn(self._hmm, sequences, iterations, tolerance).model
        return self._with_settings(learned, self._settings)

    def predict(
        self, belief: Sequence[float] | Mapping[str, float], steps: int | str | timedelta = 1
    ) -> Floats:
        """The belief after some steps, or a duration such as "15m", without evidence or rules."""
        given = convert(belief, dict[str, float] if isinstance(belief, Mapping) else list[float])
        if isinstance(given, list) and len(given) == len(self.states):
            given = dict(zip(self.states, given, strict=True))
        start = distribution(given, self._hmm.states)  # type: ignore[arg-type]
        hmm = self._hmm
        chain = hmm.with_chains([replace(chain, initial=start) for chain in hmm.chains]).hidden
        return hmm.by_group(chain.initial @ chain.after(hmm.steps_in(_spelt(steps))))

    def stationary(self) -> Floats:
        """The long-run share of time in each state."""
        return self._hmm.by_group(self._hmm.hidden.stationary())

    def sample(self, steps: int, seed: int | None = None) -> tuple[list[str], dict[str, list[Any]]]:
        """A path of states, and readings along it; with a `time`, if the model reads the clock."""
        hmm, random = self._hmm, np.random.default_rng(seed)
        times = SAMPLES_BEGIN + np.arange(steps) * (hmm.step or SECOND)
        if hmm.context and steps:
            path, values = map(
                np.concatenate, zip(*map(Simulation(hmm, 1, random).step, times), strict=True)
            )
        else:
            path = sampling.sample_path(hmm, steps, random)
            values = sampling.sample_values(hmm, path, random)
        readings = {name: list(map(channel.show, values)) for name, channel in hmm.channels.items()}
        readings |= {"time": (times / SECOND).tolist()} if hmm.context.reads_clock else {}
        return [hmm.published.names[group] for group in hmm.group_of[path]], readings

    def _source(
        self, data: Data, entity: str | None, time: str | None, label: str | None = None
    ) -> Source:
        wants_time = bool(time) or wants_times(self._hmm, self._settings)
        columns = _columns(data, wants_time=wants_time)
        if wants_time and not time:
            time = next((name for name, cells in columns.items() if _holds_times(cells)), None)
        said = Options(entity, time, label, self._hmm.context.zone or UTC)
        return Source(in_memory(columns), self._hmm, self._settings, said)

    def _steps(
        self, data: Data, entity: str | None, time: str | None, label: str | None = None
    ) -> Steps:
        with _naming_arguments():
            source = self._source(data, entity, time, label)
            return arrange(self._hmm, source.settings, source.whole())


@contextmanager
def _naming_arguments() -> Iterator[None]:
    """What is shared with the command line speaks of its options."""
    try:
        yield
    except UserError as error:
        raise UserError(re.sub(r"(?<![\w'-])--([a-z]+)", r"\1=", str(error))) from None


def _spelt(duration: object) -> str:
    return f"{duration.total_seconds():f}s" if isinstance(duration, timedelta) else str(duration)


def _columns(data: Data, *, wants_time: bool) -> dict[str, Any]:
    data = data.to_frame() if hasattr(data, "to_frame") else data
    if not hasattr(data, "keys") and not hasattr(data, "columns"):
        raise UserError("data must be a DataFrame, or a mapping of each sensor to its values")
    names = data.keys() if hasattr(data, "keys") else data.columns
    columns = {str(name): _cells(data[name]) for name in names}
    if wants_time and hasattr(getattr(data, "index", None), "tz"):  # a DatetimeIndex
        columns.setdefault(data.index.name or "time", _cells(data.index))
    return columns


def _holds_times(cells: Any) -> bool:
    return len(cells) > 0 and isinstance(cells[0], datetime | np.datetime64)


def _cells(column: Any) -> Any:
    if isinstance(column, str) or not hasattr(column, "__iter__"):
        raise UserError("each column must be a list of values, one for each row")
    if not hasattr(column, "__array__"):  # NaN is how a table says that a cell is empty
        return [EMPTY if isinstance(cell, float) and cell != cell else cell for cell in column]
    if hasattr(column, "notna") and np.asarray(column).dtype == object:  # pandas has its own NA
        return column.astype(object).where(column.notna(), EMPTY).tolist()
    return np.asarray(column)
