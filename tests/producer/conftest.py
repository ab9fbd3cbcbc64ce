from functools import partial

import pytest

from scorestream import Producer
from scorestream.connectors.kafka.admin import Admin
from tests.support.kafka import unique


@pytest.fixture
def topic(kafka_settings):
    """An empty topic, with the report and statistics topics beside it."""
    with Admin(kafka_settings) as admin:
        admin.ensure_own_topics(["producer-reports", "producer-statistics"])
        return admin.ensure_record_topic(unique(), partitions=1).name


@pytest.fixture
def config(brokers):
    return {"bootstrap.servers": brokers, "linger.ms": 0, "log_level": 0}


@pytest.fixture
def make_producer(config, kafka_settings):
    return partial(Producer, config, report_topic=kafka_settings.topic("producer-reports"))
