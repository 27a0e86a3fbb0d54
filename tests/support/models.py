"""Models and configs that many tests use, and filters driven without a broker."""

import json
from itertools import groupby

import numpy as np

from streamfilter.config import load_config
from streamfilter.documents import convert
from streamfilter.engine.engine import Engine
from streamfilter.hmm.model import Hmm
from streamfilter.messages.early import EarlyReadings
from streamfilter.messages.pipeline import Pipeline
from streamfilter.messages.plan import FilterSpec, read_plan
from streamfilter.messages.router import Messages
from tests.support.processes import ROOT

UMBRELLA = {
    "states": ["rain", "dry"],
    "transitions": [[0.7, 0.3], [0.3, 0.7]],
    "sensors": {"umbrella": {"type": "boolean", "p": [0.9, 0.2]}},
}
ROOM = {
    "states": ["empty", "occupied"],
    "step": "10s",
    "dwell": {"empty": "3h", "occupied": "20m"},
    "sensors": {"motion": {"type": "boolean", "p": [0.001, 0.2], "hold": "12h"}},
}
UMBRELLA_INPUT = {"topic": "sensors/{entity}/umbrella", "sensor": "umbrella"}
T0 = 1_790_000_000  # seconds; a multiple of 10 and of 1000


def config(url, protocol=None, model=UMBRELLA, inputs=(UMBRELLA_INPUT,), **keys):
    broker = {"url": url} | ({"protocol": protocol} if protocol else {})
    return {"broker": broker, "filters": {"f": {"model": model, "inputs": list(inputs)} | keys}}


def plan(model=UMBRELLA, inputs=({"topic": "in/{entity}"},), name="f", **keys):
    spec = convert({"model": model, "inputs": list(inputs)} | keys, FilterSpec)
    return read_plan(name, spec, Hmm.from_spec(spec.model), "streamfilter")


def random_gaussian(states, random, sensors=2):
    return {
        "states": [f"s{i}" for i in range(states)],
        "initial": random.dirichlet(np.ones(states)).tolist(),
        "transitions": random.dirichlet(np.ones(states), states).tolist(),
        "sensors": {
            f"x{i}": {
                "type": "gaussian",
                "mean": random.normal(0, 2, states).tolist(),
                "sd": random.uniform(0.5, 2, states).tolist(),
            }
            for i in range(sensors)
        },
    }


def micros(seconds):
    return float(round(seconds * 1e6))


class Bench:
    """A filter fed by hand, through the daemon's pipeline, with times in seconds."""

    def __init__(self, plan, engine=None, early=None, feeders=()):
        self.pipeline = Pipeline(self._read, early or EarlyReadings())
        upstream = [(each, Engine(each.model, each.settings)) for each in feeders]
        self.pipeline.load([*upstream, (plan, engine or Engine(plan.model, plan.settings))])
        self.filter = self.pipeline.filters[plan.name]
        self.engine = self.filter.engine
        self.retained, self.problems, self._beliefs = [], [], []

    def send(self, topic, payload, at=T0, *, retained=False, qos=1):
        return self.send_all([(topic, payload, retained)], at, qos)

    def send_all(self, messages, at=T0, qos=1):
        topics, payloads, flags = zip(*messages, strict=True)
        payloads = [p if isinstance(p, bytes) else json.dumps(p).encode() for p in payloads]
        self._beliefs = []
        self.pipeline.receive(Messages(topics, payloads, flags, [qos] * len(topics)), micros(at))
        self.problems += [problem.reason for problem in self.filter.take_problems()]
        return self._beliefs

    def tick(self, at):
        self._beliefs = []
        for name, active in self.pipeline.filters.items():
            self.pipeline.tick(name, active.publications.due(micros(at)), micros(at))
        return self._beliefs

    def outage(self, start, end, backlog=(), *, kept=True, broker_failed=False):
        """The daemon or its connection is down, and then comes what the broker kept."""
        self.pipeline.lose_hearing(micros(start))
        if not broker_failed:
            self.pipeline.resume(micros(start), micros(end))
        self.tick(end)
        self.pipeline.reconnect(micros(end), has_backlog=kept)
        for message in backlog:
            self.send_all([message], end)
            self.tick(end)
        self.pipeline.catch_up(micros(end))
        self.tick(end)

    def look(self, entity, at):
        """As HTTP does, telling nobody."""
        updates = self.engine.project(np.array([self.engine.entities.rows[entity]]), micros(at))
        return json.loads(self.filter.encoder.lines([entity], updates.reports))

    @property
    def states(self):
        return [payload.decode() for topic, payload in self.retained if topic.endswith("/state")]

    @property
    def changes(self):
        """The states without those that were only published again."""
        return [state for state, _ in groupby(self.states)]

    def _read(self, outputs):
        if outputs.destination.filter == self.filter.plan.name:
            self.retained += outputs.retained
            self._beliefs += map(json.loads, outputs.beliefs)


def shares(belief, key="belief"):
    return list(belief[key].values())


def preset(name, filter=None):
    return load_config(ROOT / f"config/{name}.yaml").plan(filter)
