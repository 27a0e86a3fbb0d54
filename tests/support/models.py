"""Models and configs that many tests use, and filters driven without a broker."""

import json

import numpy as np

from streamfilter.documents import convert
from streamfilter.engine.engine import Engine
from streamfilter.hmm.model import Hmm
from streamfilter.messages.filter import Filter
from streamfilter.messages.plan import FilterSpec, read_plan
from streamfilter.messages.router import Router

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
    return read_plan(name, spec, Hmm.from_spec(spec.model), spec.model, "streamfilter")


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


class Bench:
    """A filter fed by hand, with times in seconds."""

    def __init__(self, plan, engine=None):
        self.filter = Filter(plan, engine or Engine(plan.model, plan.settings))
        self.engine = self.filter.engine
        self.router = Router([(plan, self.filter.inbox)])
        self.retained, self.problems = [], []

    def send(self, topic, payload, at=T0, *, retained=False):
        return self.send_all([(topic, payload, retained)], at)

    def send_all(self, messages, at=T0):
        topics, payloads, flags = zip(*messages, strict=True)
        payloads = [p if isinstance(p, bytes) else json.dumps(p).encode() for p in payloads]
        arrival, beliefs = float(round(at * 1e6)), []
        for command in self.router.decode(topics, payloads, flags, arrival):
            beliefs += self._read(self.filter.update(*self.filter.inbox.take(), arrival))
            beliefs += self._read(self.filter.obey(command, arrival))
        beliefs += self._read(self.filter.update(*self.filter.inbox.take(), arrival))
        self.problems += [reason for reason, _, _ in self.filter.take_problems()]
        return beliefs

    def tick(self, at):
        now = float(round(at * 1e6))
        return self._read(self.filter.tick(self.filter.watch.due(now), now))

    def look(self, entity, at):
        """As HTTP does, telling nobody."""
        updates = self.engine.project(
            np.array([self.engine.entities.rows[entity]]), float(round(at * 1e6))
        )
        return json.loads(self.filter.encoder.lines(updates.entities, updates.reports))

    @property
    def states(self):
        return [payload.decode() for topic, payload in self.retained if topic.endswith("/state")]

    def _read(self, outputs):
        self.retained += outputs.retained
        return [json.loads(payload) for payload in outputs.beliefs]


def shares(belief, key="belief"):
    return list(belief[key].values())
