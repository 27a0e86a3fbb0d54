"""kill -9 under load. STREAMFILTER_KILLS sets how many times."""

import os
import random
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.models import T0, UMBRELLA, Bench, config, plan
from tests.support.processes import Client, eventually, retained

KILLS = int(os.environ.get("STREAMFILTER_KILLS", 3))
ENTITIES = [f"e{i}" for i in range(20)]
# It forgets nothing, so the belief depends on every message. Payloads often repeat.
MODEL = UMBRELLA | {
    "transitions": [[1, 0], [0, 1]],
    "sensors": {"umbrella": {"type": "boolean", "p": [0.505, 0.495]}},
}


@contextmanager
def load(port, stamped):
    sent, done = [], threading.Event()

    def publish():
        rng = random.Random(0)
        with Client(port, ["unused"]) as client:
            while not done.wait(0.005):
                for i in range(20):
                    stamp = (
                        {"t": T0 + len(sent) / 10 - rng.choice([0, 0, 0, 7.05])} if stamped else {}
                    )
                    sent.append(
                        (
                            f"in/{rng.choice(ENTITIES)}",
                            stamp | {"umbrella": rng.random() < 0.5},
                            False,
                        )
                    )
                    client.send(*sent[-1][:2], wait=i == 19)

    thread = threading.Thread(target=publish)
    thread.start()
    try:
        yield sent
    finally:
        done.set()
        thread.join()


def assert_as_if_uninterrupted(daemon, broker, client, inputs, sent):
    client.send("in/last", {"t": T0, "umbrella": True})
    eventually(lambda: daemon.api("/f/last"), 120)
    unbroken = Bench(plan(MODEL, inputs))
    unbroken.send_all(sent, time.time())
    for name in ENTITIES:
        found, expected = daemon.api(f"/f/{name}"), unbroken.look(name, 0)
        assert [found[key] for key in ("step", "belief", "state")] == [
            expected[key] for key in ("step", "belief", "state")
        ]
    states = {f"streamfilter/f/{name}/state": unbroken.look(name, 0)["state"] for name in ENTITIES}
    eventually(lambda: states.items() <= retained(broker.port).items())


@pytest.mark.parametrize("stamped", [False, True])
def test_killed_at_random_moments(broker, client, launch, protocol, stamped):
    inputs = [{"topic": "in/{entity}"} | ({"time": "t"} if stamped else {})]
    daemon, rng = launch(config(broker.url, protocol, MODEL, inputs)), random.Random(1)
    with load(broker.port, stamped) as sent:
        for _ in range(KILLS):
            time.sleep(rng.uniform(0, 0.6))
            daemon.kill()
            daemon.start()
    assert_as_if_uninterrupted(daemon, broker, client, inputs, sent)


def test_killed_between_each_pair_of_stages(broker, client, launch, protocol):
    inputs = [{"topic": "in/{entity}"}]
    settings = config(broker.url, protocol, MODEL, inputs)
    launch(settings).stop()
    moments = [
        "before update",
        "after update",
        "after publish",
        "before commit",
        "after commit",
        "after acknowledge",
        "after ping",
    ]
    with load(broker.port, False) as sent:
        for moment in moments:
            command = [sys.executable, Path(__file__).with_name("crash_at.py"), *moment.split()]
            assert launch(settings, ready=False, command=command).process.wait(120) == -9
    assert_as_if_uninterrupted(launch(settings), broker, client, inputs, sent)
