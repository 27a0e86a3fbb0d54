"""Readings made up from a model, step by step, with its signals and rules at work."""

import math

import numpy as np

from streamfilter.durations import SECOND
from streamfilter.engine.engine import Engine
from streamfilter.engine.events import Event, Readings
from streamfilter.engine.runs import HEAD
from streamfilter.engine.settings import Settings
from streamfilter.hmm.jit import Floats, Ints
from streamfilter.hmm.measurement import Channel
from streamfilter.hmm.model import Hmm
from streamfilter.hmm.readings import Category
from streamfilter.hmm.sampling import sample_values
from streamfilter.hmm.sensors.base import draw
from streamfilter.hmm.signals import Signal

USUAL_STEADY_STEPS = 100  # of a reading that no sensor says anything about


class Simulation:
    def __init__(self, model: Hmm, entities: int, random: np.random.Generator) -> None:
        self._model, self._random, self._rows = model, random, np.arange(entities)
        self._engine = Engine(model, Settings(max_entities=entities)) if model.context else None
        self._states: Ints | None = None
        self._moves = np.array([chain.transitions for chain in model.hidden_chains])
        self._values = np.full((entities, model.width), math.nan)
        scored = {name for sensor in model.sensors for name in sensor.names}
        # The model says what a reading does only through a sensor on a signal that is made of it.
        self._steered = {
            signal.source: (position, signal)
            for position, signal in enumerate(model.context.signals)
            if signal.name in scored and signal.source in model.channels.keys() - scored
        }
        free = model.channels.keys() - scored - self._steered.keys()
        self._free = {name: _choices(model, model.channels[name]) for name in sorted(free)}
        if self._engine:
            self._engine.entities.extend_to(entities)

    def step(self, time: float) -> tuple[Ints, Floats]:
        """Each entity's next state and its readings. With `step`, times must be one apart."""
        model, random, count = self._model, self._random, len(self._rows)
        for name, choices in self._free.items():
            values = self._values[:, model.channels[name].column]
            moves = np.isnan(values) | (random.random(count) * USUAL_STEADY_STEPS < 1)
            values[moves] = random.choice(choices, int(moves.sum()))
        if self._states is None:
            chances = np.tile(model.hidden.initial, (count, 1))
        else:  # a rule that hangs on what the state shows can see only the step before
            chances = self._moves[self._rules(time, keep=False), self._states]
        self._states = draw(chances, random)
        evidence = sample_values(model, self._states, random)
        for name, channel in model.channels.items():
            if name in self._steered:
                position, signal = self._steered[name]
                wanted = evidence[:, model.columns[signal.name]]
                self._values[:, channel.column] = self._to_give(wanted, signal, position, channel)
            elif name not in self._free:
                channel.of(self._values)[:] = evidence[:, channel.evidence :][:, : channel.width]
        self._rules(time, keep=True)
        return self._states, self._values.copy()

    def _rules(self, time: float, *, keep: bool) -> Ints:
        """Of the step at that time, with the values as they now are."""
        if not self._engine:
            return np.zeros_like(self._rows)
        arrays, count = self._engine.entities.arrays, len(self._rows)
        before = {} if keep else {key: array.copy() for key, array in arrays.items()}
        readings = Readings([], Event.table(count, arrival=time), self._values.copy())
        parts = self._engine.runs(readings, self._rows, np.zeros(count, np.uint8))
        rules = np.concatenate([runs["rule"][runs["reports"]] for runs, _ in parts])
        for key, array in before.items():
            arrays[key][:] = array
        return rules if len(rules) == count else np.zeros_like(self._rows)

    def _to_give(self, wanted: Floats, signal: Signal, position: int, channel: Channel) -> Floats:
        """Readings that give the signal that value, or come as near as they can."""
        assert self._engine
        step, words = self._model.step or SECOND, channel.sensor.words
        last = np.nan_to_num(self._values[:, channel.column])
        values = wanted
        if signal.operation == "changed":
            values = np.where(wanted > 0, (last + 1) % (len(words) or 2), last)
        elif signal.operation == "since":
            values = (wanted * SECOND < step).astype(np.float64)
        elif signal.operation == "trend":
            level = np.nan_to_num(
                self._engine.entities.used("memories")["level"][:, HEAD, position]
            )
            kept = math.exp(-(self._model.step or 1) / signal.over)
            if self._model.step:  # the last reading's step has yet to close
                level = last + kept * (level - last)
            values = level + wanted / max(kept, 0.01)
        elif signal.operation == "spread":
            values = last + wanted * self._random.choice([-1, 1], len(last))
        elif signal.operation == "rate":
            values = last + wanted * step / SECOND
        return values.round().clip(0, len(words) - 1) if words else values


def _choices(model: Hmm, channel: Channel) -> Floats:
    """Values on both sides of whatever the rules ask of it."""
    sensor = channel.sensor
    if sensor.words:
        return np.arange(len(sensor.words), dtype=np.float64)
    ranges = [part for rule in model.context.rules for part in rule.tests.get(channel.name, ())]
    ends = np.unique([end for part in ranges for end in part if math.isfinite(end)] or [0.0])
    if isinstance(sensor, Category):
        return np.append(ends, sensor.parse("other"))
    margin = np.ptp(ends) / 4 or abs(ends[0]) / 4 or 1.0
    exact = [low for low, high in ranges if low == high]
    return np.concatenate([exact, ends - margin, ends + margin]).round(6)
