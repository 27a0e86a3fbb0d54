"""A Kafka cluster: the one named by STREAMFILTER_KAFKA, or else librdkafka's mock.

Run as a module, this is `streamfilter kafka` with stand-ins for what the mock lacks.
"""

import os
import sys
import uuid
from contextlib import closing

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

REAL = os.environ.get("STREAMFILTER_KAFKA")
WORKER = (
    [sys.executable, "-m", "streamfilter", "kafka"] if REAL else [sys.executable, "-m", __name__]
)


class Cluster:
    def __init__(self):
        self.producer = Producer(
            {"bootstrap.servers": REAL} if REAL else {"test.mock.num.brokers": 1, "log_level": 3}
        )
        (broker, *_) = self.producer.list_topics(timeout=20).brokers.values()
        self.servers, name = REAL or f"{broker.host}:{broker.port}", uuid.uuid4().hex
        self.section = {
            "servers": self.servers,
            "group": name,
            "input": f"in-{name}",
            "output": f"out-{name}",
        }
        self.section["settings"] = {"session.timeout.ms": 6000, "heartbeat.interval.ms": 500}
        topics = [self.section["input"], self.section["output"]]
        for topic in topics:
            self.create(topic)
        self.consumer = Consumer({"bootstrap.servers": self.servers, "group.id": f"reader-{name}"})
        self.consumer.assign([TopicPartition(topics[1], partition, 0) for partition in range(4)])

    def create(self, topic):
        if REAL:
            admin = AdminClient({"bootstrap.servers": REAL})
            admin.create_topics([NewTopic(topic, 4)])[topic].result()
        self.producer.list_topics(topic, timeout=20)  # the mock makes it, with 4 partitions

    def send(self, records, **options):
        for topic, payload in records:
            self.producer.produce(self.section["input"], payload, topic, **options)
        assert self.producer.flush(20) == 0

    def read(self):
        return [
            (record.key().decode(), record.value()) for record in self.consumer.consume(10_000, 0.1)
        ]

    def committed(self):
        """The sum of the workers' offsets in the topic that is sorted by entity."""
        group = self.section["group"]
        partitions = [
            TopicPartition(name, partition)
            for name, topic in self.producer.list_topics(timeout=20).topics.items()
            for partition in topic.partitions
            if name.startswith(f"repartition__{group}")
        ]
        with closing(Consumer({"bootstrap.servers": self.servers, "group.id": group})) as asker:
            return sum(max(each.offset, 0) for each in asker.committed(partitions, 20))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.consumer.close()


def stand_in_for_admin():
    from quixstreams.models.topics import TopicAdmin, TopicConfig

    def inspect_topics(admin, topic_names, timeout=30):
        settings = {
            "retention.ms": "604800000",
            "retention.bytes": "-1",
            "cleanup.policy": "compact",
        }
        existing = admin.list_topics(timeout)
        return {
            name: TopicConfig(4, 1, settings) if name in existing else None for name in topic_names
        }

    def create_topics(admin, topics, **_):
        asker = Producer({"bootstrap.servers": admin._config["bootstrap.servers"]})
        for topic in topics:
            asker.list_topics(topic.name, timeout=20)

    TopicAdmin.inspect_topics, TopicAdmin.create_topics = inspect_topics, create_topics


def stand_in_for_offsets():
    """The mock forgets offsets sent in a transaction, so a new worker would read all again."""
    from quixstreams.internal_consumer import InternalConsumer
    from quixstreams.internal_producer import InternalProducer

    metadata, commit = InternalConsumer.consumer_group_metadata, InternalProducer.commit_transaction

    def commit_twice(producer, offsets, consumer, **options):
        commit(producer, offsets, metadata(consumer), **options)
        try:
            consumer.commit(offsets=offsets, asynchronous=False)
        except KafkaException as error:
            if error.args[0].code() != KafkaError.REBALANCE_IN_PROGRESS:
                raise

    InternalConsumer.consumer_group_metadata = lambda consumer: consumer
    InternalProducer.commit_transaction = commit_twice


if __name__ == "__main__":
    from streamfilter.cli import main

    stand_in_for_admin()
    stand_in_for_offsets()
    raise SystemExit(main(["kafka", *sys.argv[1:]]))
