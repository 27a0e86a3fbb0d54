"""The work that is measured: a filter, and messages sampled from its model."""

import time
from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import islice

import msgspec
import numpy as np

import streamfilter
from streamfilter.documents import load_yaml
from streamfilter.messages.decoding.sparkplug_schema import payload_type
from tests.support.processes import ROOT


@dataclass(frozen=True)
class Job:
    """The defaults are the standard job."""

    states: int = 8
    sensors: int = 3
    entities: int = 10_000
    messages: int = 400_000  # if each has one reading
    readings: int = 1  # in a message
    inputs: int = 1
    form: str = "flat"  # or nested, bare, stamped
    padding: int = 0
    timed: bool = False
    keys: dict = field(default_factory=dict)

    @property
    def names(self):
        return [f"x{i}" for i in range(self.sensors)]

    def parameters(self):
        """The transition matrix, and the means as sensors by states. Every sd is 1."""
        random = np.random.default_rng(0)
        moves = 0.95 * np.eye(self.states) + 0.05 * random.dirichlet(
            np.ones(self.states), self.states
        )
        return moves, random.normal(0, 2, (self.sensors, self.states))

    def filter(self):
        moves, means = self.parameters()
        held = {"hold": "1h"} if self.timed else {}
        sensors = {
            name: {"type": "gaussian", "mean": mean.tolist(), "sd": [1] * self.states} | held
            for name, mean in zip(self.names, means, strict=True)
        }
        model = {"states": [f"s{i}" for i in range(self.states)], "sensors": sensors}
        model |= (
            {"step": "1s", "dwell": ["10m"] * self.states}
            if self.timed
            else {"transitions": moves.tolist()}
        )
        leaf = "{sensor}" if self.form == "bare" else "data"
        keys = {
            "nested": {"fields": {n: f"uplink.decoded.{n}" for n in self.names}},
            "stamped": {"time": "t"},
        }
        inputs = [
            {"topic": f"in{i}/{{entity}}/{leaf}"} | keys.get(self.form, {})
            for i in range(self.inputs)
        ]
        return {"model": model, "inputs": inputs, "predict": [1, 10]} | self.keys

    def filters(self):
        return {"f": self.filter()}

    def stream(self):
        """Topics and payloads. Each round has one message for every entity, in a random order."""
        random, (_, means) = np.random.default_rng(1), self.parameters()
        states, start = random.integers(self.states, size=self.entities), time.time() - 10**7
        extra = {"log": "x" * self.padding} if self.padding else {}
        for count in range(0, self.messages, self.entities):
            moving = np.flatnonzero(random.random(self.entities) < 0.05)
            states[moving] = random.integers(self.states, size=len(moving))
            values = (
                (means.T[states] + random.normal(size=(self.entities, self.sensors)))
                .round(3)
                .tolist()
            )
            for entity in random.permutation(self.entities).tolist():
                root, reading = (
                    f"in{entity % self.inputs}/e{entity}",
                    dict(zip(self.names, values[entity], strict=True)),
                )
                if self.form == "bare":
                    name = self.names[count // self.entities % self.sensors]
                    yield f"{root}/{name}", msgspec.json.encode(reading[name])
                    continue
                if self.form == "nested":
                    reading = {"id": entity, "uplink": {"port": 2, "decoded": reading}}
                elif self.form == "stamped":  # every 10 s, so a dozen are within `late`
                    reading["t"] = round(start + 10 * (count // self.entities), 3)
                yield f"{root}/data", msgspec.json.encode(reading | extra)


@dataclass(frozen=True)
class Hurried(Job):
    """One entity's readings, stamped 2 ms apart, so that its queue is always full."""

    lateness: float = 0.0  # of every other one

    def stream(self):
        start = time.time() - 10**6
        for i, (topic, payload) in enumerate(super().stream()):
            stamp = round(start + 0.002 * i - self.lateness * (i % 2), 4)
            yield topic, msgspec.json.encode(msgspec.json.decode(payload) | {"t": stamp})


@dataclass(frozen=True)
class Flat(Job):
    """The flat preset's rooms, feeding its home. Every message gets an answer, as in all jobs."""

    def filters(self):
        rooms, _, home = load_yaml(ROOT / "config/flat.yaml")["filters"].values()
        fields = {"motion": "occupancy", "door": "contact"}
        rooms |= {"inputs": [{"topic": "in0/{entity}/data", "fields": fields}], "publish": {}}
        home["inputs"] = [home["inputs"][0] | {"topic": "streamfilter/f/+/state"}]
        return {"f": rooms, "home": home}

    def stream(self):
        random = np.random.default_rng(1)
        for _ in range(0, self.messages, self.entities):
            for entity in random.permutation(self.entities).tolist():
                key = "contact" if random.random() < 0.2 else "occupancy"
                reading = {"battery": 97, key: random.random() < 0.5, "linkquality": 120}
                yield f"in0/e{entity}/data", msgspec.json.encode(reading)


@dataclass(frozen=True)
class Staged(Job):
    """One long stay in as many stages as `states`, with the time until it ends."""

    def filter(self):
        stay = f"{self.states}m ± {self.states**0.5 * 60:.0f}s"
        sensor = {"type": "gaussian", "mean": [-1, 1], "sd": [2, 2], "hold": "1h"}
        model = {"states": ["idle", "busy"], "step": "10s", "dwell": ["12h", stay]}
        model["sensors"] = dict.fromkeys(self.names, sensor)
        return {"model": model, "inputs": [{"topic": "in0/{entity}/data"}], "until": ["idle"]}


@dataclass(frozen=True)
class Forest(Job):
    """With the model that `fit` learns where the state shows only in two sensors together."""

    def filter(self):
        return super().filter() | {"model": _fitted_forest(tuple(self.names))}


@cache
def _fitted_forest(names):
    random = np.random.default_rng(0)
    labels = np.repeat(random.random(500) < 0.5, 20)
    values = random.normal(0, 2, (len(names), len(labels)))
    values[1] = abs(values[1]) * np.sign(values[0]) * np.where(labels, 1, -1) + random.normal(
        size=len(labels)
    )
    model = streamfilter.Model.learn(
        dict(zip(names, values, strict=True)) | {"y": labels}, label="y"
    ).to_dict()
    assert "forest" in model["sensors"]
    return model


@dataclass(frozen=True)
class Gateway(Job):
    """The standard job's readings, several devices' in each message."""

    def filter(self):
        inputs = [{"topic": "in0/gateway/data", "each": ".", "entity": "{key}"}]
        return super().filter() | {"inputs": inputs}

    def stream(self):
        items = ((topic.split("/")[1], msgspec.Raw(payload)) for topic, payload in super().stream())
        while pack := dict(islice(items, self.readings)):
            yield "in0/gateway/data", msgspec.json.encode(pack)


@dataclass(frozen=True)
class Senml(Job):
    """The stamped job's readings. A device sends them once it has `readings` of them."""

    def filter(self):
        return super().filter() | {"inputs": [{"topic": "in0/{entity}/data", "format": "senml"}]}

    def stream(self):
        waiting, known = defaultdict(list), set()
        for topic, payload in Job.stream(replace(self, form="stamped")):
            reading = msgspec.json.decode(payload)
            waiting[topic].append((reading.pop("t"), reading))
            if len(waiting[topic]) == self.readings:
                yield self.message(topic, waiting.pop(topic), is_first=topic not in known)
                known.add(topic)

    def message(self, topic, readings, is_first):
        records = []
        for at, reading in readings:
            first, *others = ({"n": name, "v": value} for name, value in reading.items())
            records += [{"bt": at} | first, *others]
        return topic, msgspec.json.encode(records)


@dataclass(frozen=True)
class Sparkplug(Senml):
    """After its birth, a device sends aliases. Every metric has its own stamp."""

    def filter(self):
        inputs = [{"topic": "spBv1.0/g/+/n/{entity}", "format": "sparkplug"}]
        return super().filter() | {"inputs": inputs}

    def message(self, topic, readings, is_first):
        message = payload_type()(timestamp=int(readings[0 if is_first else -1][0] * 1000))
        device = topic.split("/")[1]
        for at, reading in readings:
            for alias, (name, value) in enumerate(reading.items(), int(device[1:]) * self.sensors):
                named = {"name": name, "datatype": 10} if is_first else {}
                message.metrics.add(
                    alias=alias, timestamp=int(at * 1000), double_value=value, **named
                )
        kind = "DBIRTH" if is_first else "DDATA"
        return f"spBv1.0/g/{kind}/n/{device}", message.SerializeToString()
