"""The flat preset, in seeded scenes with motion sensors that stay on after the last movement."""

import json
from datetime import datetime

import numpy as np
import pytest

from streamfilter.config import load_config
from streamfilter.engine.engine import Engine
from streamfilter.messages.pipeline import Pipeline
from streamfilter.messages.router import Messages
from tests.support.models import micros
from tests.support.processes import ROOT

MINUTE, HOUR = 60, 3600
NOON = datetime(2026, 2, 3, 12).timestamp()  # by the machine's zone, as the preset's night is
PLANS = load_config(ROOT / "config/flat.yaml").plans
seeds = pytest.mark.parametrize("seed", range(12))


class Scene:
    def __init__(self, seed, room="Bathroom"):
        self.random, self.room = np.random.default_rng(seed), room
        self.lingers = self.random.uniform(60, 120)
        self.start = NOON + self.random.uniform(0, HOUR)
        self.movements, self.doors = [], []

    def move(self, start, end):
        """Returns when the last movement was."""
        self.movements.append(start)
        while self.movements[-1] < end:
            self.movements.append(min(self.movements[-1] + self.random.uniform(2, 50), end))
        return end

    def pass_door(self, time, *, shut=True):
        self.doors.append((time - 1, False))
        self.doors += [(time + self.random.uniform(1.5, 8), True)] if shut else []

    def messages(self):
        found = [(self.start - HOUR, "motion", {"occupancy": False})]
        found += [(time, "door", {"contact": shut}) for time, shut in self.doors]
        times = sorted(self.movements)
        for before, time, after in zip([-HOUR, *times], times, [*times[1:], np.inf], strict=False):
            if time - before > self.lingers:
                found.append((time, "motion", {"occupancy": True}))
            if after - time > self.lingers:
                found.append((time + self.lingers, "motion", {"occupancy": False}))
        return sorted(found, key=lambda message: message[0])

    def play(self, until):
        """When the room and the flat changed state, after each one's first."""
        changes, now = {self.room.lower(): [], "flat": []}, 0

        def note(outputs):
            for topic, state in outputs.retained:
                changes[topic.split("/")[2]].append((now, state.decode()))

        pipeline = Pipeline(note)
        pipeline.load((plan, Engine(plan.model, plan.settings)) for plan in PLANS.values())
        ticks = [(time, None, None) for time in np.arange(self.start, until, 30)]
        for now, device, payload in sorted(self.messages() + ticks, key=lambda each: each[0]):
            if device:
                topic, body = f"zigbee2mqtt/{self.room} {device}", json.dumps(payload).encode()
                pipeline.receive(Messages([topic], [body], [False], [0]), micros(now))
            for name, active in pipeline.filters.items():
                pipeline.tick(name, active.publications.due(micros(now)), micros(now))
        assert [found[0][1] for found in changes.values()] == ["empty", "empty"]
        return [found[1:] for found in changes.values()]


def assert_one_visit(scene, came, left, within):
    room, flat = scene.play(left + 3 * HOUR)
    assert [state for _, state in room] == [state for _, state in flat] == ["occupied", "empty"]
    assert room[0][0] == flat[0][0] == came
    assert left < room[1][0] <= left + within
    assert room[1][0] <= flat[1][0] <= room[1][0] + 10 * MINUTE


@seeds
@pytest.mark.parametrize("room", ["Bathroom", "Bedroom"])
@pytest.mark.parametrize("stillness", [0, HOUR])
@pytest.mark.parametrize(("shut", "within"), [(True, 10 * MINUTE), (False, 20 * MINUTE)])
def test_a_visit_behind_a_shut_door(seed, room, stillness, shut, within):
    scene = Scene(seed, room)
    scene.doors.append((scene.start - HOUR, seed % 2 == 0))
    scene.pass_door(scene.start)
    settled = scene.move(scene.start, scene.start + scene.random.uniform(130, 600))
    left = scene.move(settled + stillness, settled + stillness + scene.random.uniform(5, 60))
    scene.pass_door(left, shut=shut)
    assert_one_visit(scene, scene.start, left, within)


@seeds
def test_one_movement_after_the_door_has_shut_is_enough(seed):
    scene = Scene(seed)
    scene.pass_door(scene.start)
    scene.movements += [scene.start, stirred := scene.start + scene.random.uniform(125, 240)]
    left = scene.move(stirred + HOUR, stirred + HOUR + 10)
    scene.pass_door(left)
    assert_one_visit(scene, scene.start, left, 10 * MINUTE)


@seeds
def test_a_room_without_a_door(seed):
    scene = Scene(seed, "Kitchen")
    paused = scene.move(scene.start, scene.start + 300)
    left = scene.move(paused + 8 * MINUTE, paused + 15 * MINUTE)
    assert_one_visit(scene, scene.start, left, 20 * MINUTE)


@seeds
@pytest.mark.parametrize("door", [None, "shut", "open"])
def test_a_sleeper_who_stirs_every_ninety_minutes(seed, door):
    scene = Scene(seed, "Bedroom")
    night = NOON + 11 * HOUR
    came = scene.start = night - scene.random.uniform(0, 10 * MINUTE)
    scene.move(came, night + scene.random.uniform(0, 60))
    scene.movements += [night + 90 * MINUTE * turn for turn in range(1, 6)]
    left = scene.move(night + 8 * HOUR, night + 8 * HOUR + 5 * MINUTE)
    if door:
        scene.pass_door(came, shut=door == "shut")
        scene.pass_door(left, shut=False)
    assert_one_visit(scene, came, left, 20 * MINUTE)


@seeds
@pytest.mark.parametrize("door", [None, "shut", "open"])
def test_an_empty_bedroom_stays_empty_all_night(seed, door):
    scene = Scene(seed, "Bedroom")
    scene.start = NOON + scene.random.uniform(2, 10.5) * HOUR
    left = scene.move(scene.start, scene.start + 200)
    if door:
        scene.pass_door(left, shut=door == "shut")
    room, flat = scene.play(NOON + 21 * HOUR)
    assert [state for _, state in room] == [state for _, state in flat] == ["occupied", "empty"]
    assert room[1][0] < left + 20 * MINUTE
