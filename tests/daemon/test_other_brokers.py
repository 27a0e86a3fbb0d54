import random
import sqlite3
import time
from contextlib import closing

import pytest

from tests.daemon.test_crashes import KILLS, MODEL
from tests.support.brokers import Nats, RabbitMq
from tests.support.models import config
from tests.support.processes import Client, eventually

INPUTS = [{"topic": "in/e", "entity": "{name}"}]


def send(client, name, number):
    client.send("in/e", {"name": name, "number": number, "umbrella": True})


@pytest.mark.parametrize("kind", [Nats, RabbitMq])
def test_no_kill_counts_a_message_twice_or_loses_one(kind, stack, launch, tmp_path):
    broker, dice = stack.enter_context(kind(tmp_path)), random.Random(0)
    daemon = launch(config(broker.url, None, MODEL, INPUTS))
    client, sent = stack.enter_context(Client(broker.port, ["unused"])), 0
    for _ in range(KILLS):
        for _ in range(dice.randrange(20, 60)):
            send(client, "e", sent := sent + 1)
        daemon.kill()
        send(client, "e", sent := sent + 1)
        daemon.start()
        time.sleep(2.5)  # NATS sends again only after `ack_wait`
    eventually(lambda: daemon.api("/f/e")["step"] >= sent)
    time.sleep(2)
    assert daemon.api("/f/e")["step"] == sent


def test_what_nats_sends_again_on_a_live_connection_counts_once(stack, launch, tmp_path):
    broker = stack.enter_context(Nats(tmp_path))
    daemon = launch(config(broker.url, None, MODEL, INPUTS))
    client = stack.enter_context(Client(broker.port, ["unused"]))
    with closing(sqlite3.connect(tmp_path / "streamfilter.db", isolation_level=None)) as blocker:
        blocker.execute("BEGIN IMMEDIATE")
        for _ in range(10):
            send(client, "e", 0)
        time.sleep(3.5)
    eventually(lambda: daemon.metric("backlog_messages") == 0)
    assert daemon.api("/f/e")["step"] == 10


def test_an_output_that_nats_hangs_up_on_is_given_up(stack, launch, tmp_path):
    broker = stack.enter_context(Nats(tmp_path))
    daemon = launch(config(broker.url, None, MODEL, INPUTS))
    client = stack.enter_context(Client(broker.port))
    send(client, "living room", 0)
    daemon.wait_for_log("hangs up on a topic with a space", 20)
    send(client, "hall", 1)
    assert client.state("f/hall") == "rain"
    assert "taken over" not in daemon.log
