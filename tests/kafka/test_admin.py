from concurrent.futures import ThreadPoolExecutor

import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import ConfigResource

from scorestream.connectors.kafka.admin import Admin, KafkaAway, TopicMissing
from scorestream.connectors.kafka.config import client_config
from scorestream.connectors.kafka.topics import declared_topics
from scorestream.errors import ScorestreamError, UsageError
from scorestream.settings import Settings
from tests.support.kafka import read_all, send, unique
from tests.support.waiting import wait_for


@pytest.fixture
def admin(kafka_settings):
    with Admin(kafka_settings) as admin:
        yield admin


def config_of(admin, topic):
    [future] = admin.client.describe_configs([ConfigResource("topic", topic)]).values()
    return {name: entry.value for name, entry in future.result().items()}


def test_our_topics_are_created_once_as_declared(admin, kafka_settings):
    created = admin.ensure_own_topics()

    assert set(created) == {kafka_settings.topic(role) for role in declared_topics()}
    for role, topic in declared_topics().items():
        name = kafka_settings.topic(role)
        assert created[name].partition_count == topic.partitions
        assert config_of(admin, name).items() >= {key: str(value) for key, value in topic.config.items()}.items()
    assert admin.ensure_own_topics() == created


def test_workers_may_create_the_same_topics_at_once(kafka_settings):
    def ensure(_):
        with Admin(kafka_settings) as admin:
            return admin.ensure_own_topics(["dead-letters"])

    with ThreadPoolExecutor(3) as pool:
        first, *others = pool.map(ensure, range(3))
    assert others == [first, first]


def test_missing_topics_are_named_when_creation_is_off(admin, kafka_settings):
    name = kafka_settings.topic("shards")
    locked = kafka_settings.model_copy(update={"create_topics": False})
    with Admin(locked) as other, pytest.raises(TopicMissing, match=f"CREATE_TOPICS is off.*{name}"):
        other.ensure_own_topics()
    with pytest.raises(TopicMissing, match=f"topic '{name}': it does not exist"):
        admin.describe([name])


def test_a_read_only_worker_creates_nothing(kafka_settings):
    with Admin(kafka_settings.model_copy(update={"read_only": True})) as admin:
        assert admin.ensure_own_topics() == {}
        with pytest.raises(UsageError, match="READ_ONLY"):
            admin.ensure_record_topic(unique())


def test_a_shards_topic_of_another_size_is_refused(admin, kafka_settings):
    name = admin.ensure_record_topic(unique(), 2).name
    renamed = kafka_settings.model_copy(update={"topic_names": {"shards": name}})
    with Admin(renamed) as other, pytest.raises(ScorestreamError, match="has 2 partitions and needs exactly 16"):
        other.ensure_own_topics(["shards"])


def test_a_record_topic_keeps_everything_and_is_never_altered(admin):
    topic = admin.ensure_record_topic(unique(), 2)

    assert config_of(admin, topic.name)["retention.ms"] == "-1"
    assert admin.ensure_record_topic(topic.name, 5) == topic


def test_a_topic_created_again_has_a_new_id(admin):
    first = admin.ensure_record_topic(unique(), 1)
    admin.client.delete_topics([first.name])[first.name].result()
    wait_for(lambda: first.name not in admin.client.list_topics().topics)

    assert admin.ensure_record_topic(first.name, 1).id != first.id


def test_offsets_of_several_topics_come_in_one_call(admin, kafka_settings):
    a, b = admin.ensure_record_topic(unique(), 2), admin.ensure_record_topic(unique(), 1)
    send(kafka_settings, a.name, [b"1", b"2"], partition=1, timestamp=1_000)
    send(kafka_settings, a.name, [b"3"], partition=1, timestamp=2_000)
    send(kafka_settings, b.name, [b"4"], timestamp=1_000)
    partitions = a.partitions + b.partitions

    assert admin.start_offsets(partitions) == dict.fromkeys(partitions, 0)
    assert admin.end_offsets(partitions) == dict(zip(partitions, [0, 3, 1], strict=True))
    assert admin.offsets_at(partitions, 1_500_000) == dict(zip(partitions, [0, 2, 1], strict=True))


def test_the_end_stops_at_an_open_transaction(admin, kafka_settings):
    topic = admin.ensure_record_topic(unique(), 1)
    send(kafka_settings, topic.name, [b"committed"])
    producer = Producer(client_config(kafka_settings, transactional_id=unique()))
    producer.init_transactions()
    producer.begin_transaction()
    producer.produce(topic.name, b"aborted")
    producer.flush()

    assert admin.end_offsets(topic.partitions) == {(topic.name, 0): 1}
    producer.abort_transaction()
    wait_for(lambda: admin.end_offsets(topic.partitions) == {(topic.name, 0): 3})
    assert [message.value() for message in read_all(kafka_settings, topic.name)] == [b"committed"]


def test_offsets_of_a_missing_topic_name_it(admin):
    present, absent = admin.ensure_record_topic(unique(), 1), unique()
    with pytest.raises(TopicMissing, match=absent):
        admin.end_offsets([*present.partitions, (absent, 0)])


@pytest.mark.parametrize("name", ["two words", "", "a" * 300])
def test_an_impossible_topic_name_is_a_clear_error(admin, name):
    with pytest.raises(ScorestreamError) as caught:
        admin.ensure_record_topic(name)
    assert not isinstance(caught.value, KafkaAway)


def test_an_unreachable_broker_is_one_line_and_no_noise(closed_address, capfd):
    with Admin(Settings(brokers=closed_address, broker_timeout=0.5)) as admin, pytest.raises(KafkaAway) as caught:
        admin.describe(["incident"])

    assert str(caught.value).startswith(f"no answer from Kafka at {closed_address} within 0.5 s: ")
    assert "refused" in str(caught.value)
    assert "\n" not in str(caught.value)
    assert capfd.readouterr().err == ""
