"""Pulls through Kafka."""

from scorestream.clock import DAY, HOUR, SECOND
from scorestream.connectors.kafka.admin import Admin
from scorestream.runtime.run import run
from tests.pull.desk import write_definitions
from tests.support.kafka import read_all, unique


def test_a_worker_pulls_to_the_topic_and_nothing_is_final_beyond_the_pull(desk, instance, kafka_settings):
    topic, settings = unique(), kafka_settings.model_copy(update={"config": desk.path})
    definitions = write_definitions(desk.path, table=f"topics: [{topic}]")
    with Admin(settings) as admin:
        admin.ensure_record_topic(topic)
    key = instance.insert()
    instance.now += DAY
    instance.update(key, state="closed")
    instance.now += 13 * HOUR

    # The worker's own clock is a day further, and its topic is read up to that.
    def tick():
        instance.now += SECOND // 4
        return instance.now + DAY

    desk.clock = tick
    run(settings, definitions, tick, until_caught_up=True)
    assert desk.scores() == [(1, "final"), (0, "final"), (0, "live"), (0, "live")]
    assert [message.key() for message in read_all(settings, topic)] == [key.encode()] * 2
