"""Real brokers for tests, and the plainest ways to write to them and read from them."""

import os
import shutil
import subprocess
import uuid
from contextlib import contextmanager

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, Producer, TopicPartition

from scorestream.connectors.kafka.admin import Admin
from scorestream.connectors.kafka.config import client_config
from scorestream.local.broker import BrokerUnavailable, LocalBroker
from scorestream.local.broker_jars import find_jars, find_java
from tests.support.servers import Unavailable
from tests.support.waiting import wait_for


def unique(prefix="test"):
    """A name for a topic or group, or for `SCORESTREAM_NAME`. Tests share their broker."""
    return f"{prefix}-{uuid.uuid4().hex[:10]}"


def need_local_broker():
    try:
        find_java()
        find_jars()
    except BrokerUnavailable as error:
        raise Unavailable(str(error)) from None


@contextmanager
def plain_broker():
    if address := os.environ.get("SCORESTREAM_TEST_BROKERS"):
        yield address
    elif _docker_runs():
        from testcontainers.community.kafka import KafkaContainer

        container = KafkaContainer().with_kraft()
        container.with_env("KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR", "1")
        container.with_env("KAFKA_TRANSACTION_STATE_LOG_MIN_ISR", "1")
        container.with_env("KAFKA_GROUP_MIN_SESSION_TIMEOUT_MS", "1000")
        container.with_env("KAFKA_AUTO_CREATE_TOPICS_ENABLE", "false")
        container.with_env("KAFKA_LOG_RETENTION_MS", "-1")
        with container:
            yield container.get_bootstrap_server()
    else:
        try:
            need_local_broker()
        except Unavailable as error:
            raise Unavailable(f"{error}; or start Docker, or set SCORESTREAM_TEST_BROKERS to a broker") from None
        with LocalBroker() as broker:
            yield broker.address


def _docker_runs():
    return bool(shutil.which("docker")) and subprocess.run(["docker", "info"], capture_output=True).returncode == 0


def send(settings, topic, values, **fields):
    """Sends each value, and waits until the broker has them. `fields` go to `produce`: key, partition, timestamp."""
    errors = []
    producer = Producer(client_config(settings, on_delivery=lambda error, _: errors.append(error)))
    producer.list_topics(topic, 60)  # or the first message waits a second for the next look-up
    for value in values:
        producer.produce(topic, value, **fields)
    assert producer.flush(60) == 0
    assert not any(errors), errors


def read_all(settings, topic):
    """Every committed message that the topic holds, by partition and offset. Joins no group."""
    with Admin(settings) as admin:
        unread = set(admin.describe([topic])[topic].partitions)
    config = client_config(settings, group_id=unique(), enable_partition_eof=True, fetch_wait_max_ms=20)
    messages = []

    def read():
        for message in consumer.consume(10_000, 0.02):
            if not message.error():
                messages.append(message)
            elif message.error().code() == KafkaError._PARTITION_EOF:
                unread.discard((topic, message.partition()))
            else:
                assert message.error().code() == KafkaError.GROUP_AUTHORIZATION_FAILED, message.error()
        return not unread

    with Consumer(config) as consumer:
        consumer.assign([TopicPartition(*partition, OFFSET_BEGINNING) for partition in unread])
        wait_for(read, f"the end of {topic}", interval=0)
    return sorted(messages, key=lambda message: (message.partition(), message.offset()))
