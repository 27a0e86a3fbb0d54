import json
import random
from unittest.mock import Mock

import pytest
from quixstreams.models.topics import TopicConfig

from streamfilter.config import KafkaSpec
from streamfilter.kafka.topics import Topics
from tests.support.kafka import WORKER, Cluster
from tests.support.models import ROOM, T0, UMBRELLA, shares
from tests.support.processes import ROOT, cli, eventually, json_lines

INPUTS = [{"topic": "in/{entity}/+", "time": "time"}]
FILTERS = {
    "plain": {"model": UMBRELLA, "inputs": INPUTS, "late": "1h"},
    "timed": {"model": ROOM, "inputs": INPUTS, "late": "1h"},
}


class Fleet:
    def __init__(self, cluster, launch):
        self.cluster, self._launch = cluster, launch
        self.rows, self.latest, self._random = [], {}, random.Random(0)

    def worker(self, name, filters=FILTERS, ready=False, **section):
        settings = {"kafka": self.cluster.section | {"state": name} | section, "filters": filters}
        return self._launch(settings, name=name, command=WORKER, cwd=ROOT, ready=ready)

    def send(self, rounds):
        """Each entity's readings come on two topics, which may lie in different partitions."""
        records = []
        for _ in range(rounds):
            for entity in range(12):
                seen = self._random.random() < 0.5
                row = {
                    "entity": f"e{entity}",
                    "time": T0 + len(self.rows),
                    "umbrella": seen,
                    "motion": seen,
                }
                self.rows.append(row)
                records.append((f"in/e{entity}/{self._random.choice('ab')}", json.dumps(row)))
        self.cluster.send(records)

    def heard(self):
        self.latest |= dict(self.cluster.read())
        return self.latest

    def assert_as_replay(self, config):
        path = config.with_suffix(".jsonl")
        path.write_text("".join(json.dumps(row) + "\n" for row in self.rows))
        expected = {}
        for name in FILTERS:
            for belief in json_lines(cli("replay", config, path, "--filter", name).stdout):
                expected[f"streamfilter/{name}/{belief['entity']}/belief"] = belief
        eventually(
            lambda: (
                self.heard()
                and all(json.loads(self.latest.get(t, "0")) == b for t, b in expected.items())
            ),
            120,
        )


@pytest.fixture
def fleet(stack, launch):
    return Fleet(stack.enter_context(Cluster()), launch)


def test_workers_share_the_work_and_state_moves_when_one_is_killed(fleet):
    first, second = fleet.worker("first"), fleet.worker("second")
    first.wait_until(lambda: first.is_ready() and second.is_ready(), 180)
    fleet.cluster.send([("in/e0/a", b"\xff not JSON"), (None, b"{}")])
    fleet.send(10)
    fleet.assert_as_replay(first.path)
    applied = [worker.metric("messages_total") for worker in (first, second)]
    assert min(applied) > 0 and sum(applied) == 2 * len(fleet.rows)
    assert sum(worker.metric("rejected_total", filter="plain") for worker in (first, second)) == 2

    # From here on, only the changelog can tell another worker of those readings.
    eventually(lambda: fleet.cluster.committed() >= 2 * len(fleet.rows), 60)
    fleet.send(20)
    first.kill()
    third = fleet.worker("third")
    fleet.send(5)
    third.wait_until(third.is_ready, 180)
    fleet.send(5)
    fleet.assert_as_replay(third.path)
    assert third.metric("messages_total") > 0
    assert second.stop() == 0


def test_topics_in_a_header_commands_and_a_changed_model(fleet):
    def exchange(topic, payload, answer):
        fleet.latest.clear()
        fleet.cluster.send([("client-7", payload)], headers={"mqtt": topic})
        return eventually(lambda: fleet.heard().keys() >= {answer} and [fleet.latest[answer]], 60)[
            0
        ]

    filters = {"f": {"model": UMBRELLA, "inputs": [{"topic": "in/{entity}", "sensor": "umbrella"}]}}
    worker = fleet.worker("one", filters, topic_header="mqtt")
    assert exchange("in/a", "true", "streamfilter/f/a/state") == b"rain"
    assert worker.stop() == 0
    filters["f"]["lag"] = 1
    fleet.worker("one", filters, topic_header="mqtt")
    belief = json.loads(exchange("in/a", "false", "streamfilter/f/a/belief"))
    assert (belief["step"], shares(belief)) == (2, [0.173804, 0.826196])
    assert exchange("streamfilter/f/a/reset", "", "streamfilter/f/a/state") == b""
    assert json.loads(exchange("in/a", "true", "streamfilter/f/a/belief"))["step"] == 1


@pytest.mark.parametrize(("key", "value"), [("homeassistant", True), ("stale_after", "1m")])
def test_what_it_cannot_do_is_refused(fleet, key, value):
    worker = fleet.worker("one", {"f": FILTERS["timed"] | {key: value}})
    assert worker.process.wait(120) == 2
    assert f"filters.f.{key}: needs" in worker.log


def test_another_input_keeps_the_beliefs_and_a_missing_one_is_refused(fleet):
    def step_after(topic):
        fleet.latest.clear()
        fleet.cluster.producer.produce(topic, b'{"umbrella": true}', "in/a")
        fleet.cluster.producer.flush(20)
        return json.loads(eventually(lambda: fleet.heard().get("streamfilter/f/a/belief"), 60))[
            "step"
        ]

    filters = {"f": {"model": UMBRELLA, "inputs": [{"topic": "in/{entity}"}]}}
    first = fleet.cluster.section["input"]
    worker, inputs = fleet.worker("one", filters, exactly_once=False), [first, f"also-{first}"]
    assert (step_after(first), worker.stop()) == (1, 0)
    refused = fleet.worker("two", filters, input=inputs)
    assert refused.process.wait(120) == 2
    assert f"kafka.input: unknown topic 'also-{first}'" in refused.log
    fleet.cluster.create(inputs[1])
    fleet.worker("three", filters, input=inputs, exactly_once=False)
    assert step_after(inputs[1]) == 2


def test_a_missing_output_gets_the_clusters_defaults():
    admin = Mock()
    admin.list_topics.return_value = {"in": Mock(partitions=[0, 1])}
    admin.inspect_topics.side_effect = [{"out": None}, {"out": TopicConfig(6, 3)}]
    Topics(admin, KafkaSpec(servers=[], input=["in"], output="out")).topic("out")
    ((created,),) = admin.create_topics.call_args.args or [
        admin.create_topics.call_args.kwargs["topics"]
    ]
    assert (created.create_config.num_partitions, created.create_config.replication_factor) == (
        -1,
        -1,
    )


@pytest.mark.parametrize("order", [1, -1])
def test_an_input_that_grew_uses_the_state_that_grew_with_it(order):
    sizes = {
        "in": 3,
        "changelog__g--in--groupby--entity--default": 1,
        "changelog__g--repartition.in.entity--default": 3,
    }
    admin = Mock()
    admin.list_topics.return_value = {
        name: Mock(partitions=range(size)) for name, size in list(sizes.items())[::order]
    }
    topics = Topics(admin, KafkaSpec(servers=[], input=["in"], output="out", group="g"))
    source = Mock(broker_config=TopicConfig(1, 1, {"retention.ms": "1", "retention.bytes": "1"}))
    assert topics.derive_topic_config([source]).num_partitions == 3


def test_filters_that_feed_others_are_refused(fleet):
    fed = {"model": UMBRELLA, "inputs": [{"topic": "streamfilter/f/{entity}/belief"}]}
    worker = fleet.worker("one", {"f": FILTERS["timed"], "g": fed})
    assert worker.process.wait(120) == 2
    assert "another filter" in worker.log
