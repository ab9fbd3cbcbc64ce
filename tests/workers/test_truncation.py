"""A partition whose log is cut short and grows again."""

import shutil
from contextlib import ExitStack

import orjson
import pytest
from confluent_kafka import Producer, TopicPartition

from scorestream.connectors.kafka.config import client_config
from scorestream.settings import Settings
from tests.support.cli import run_cli
from tests.support.kafka import send, unique
from tests.support.servers import frozen
from tests.support.waiting import wait_for
from tests.workers.site import Site

DEFINITIONS = """
tables: {ticket: {key: id, updated_at: at, topics: [TOPIC]}}
sources: {all: {table: ticket}}
indicators: {tickets: {source: all, aggregate: count}}
"""
ON = "2024-05-29"


class Tickets(Site):
    def __init__(self, stack, folder, settings, **config):
        folder.mkdir(exist_ok=True)
        super().__init__(stack, folder, settings.model_copy(update={"name": unique()}), None)
        if config:
            self.topic = unique()
            self.admin.client.create_topics([self.admin.new_topic(self.topic, 1, config)])[self.topic].result()
            wait_for(lambda: self.topic in self.admin.client.list_topics(timeout=30).topics)
        self.config.write_text(DEFINITIONS.replace("TOPIC", self.topic))

    def add(self, keys):
        send(self.settings, self.topic, map(_ticket, keys), partition=0)

    def command(self, *arguments):
        return run_cli(*arguments, env=self.env)

    def count(self):
        rows = self.command("scores", "tickets", "--from", ON, "--to", ON, "--format", "csv").stdout.splitlines()
        return int(dict(zip(*(row.split(",") for row in rows), strict=True))["value"]) if rows else None


def _ticket(key):
    return orjson.dumps({"id": key, "at": f"{ON}T10:00:00Z"})


@pytest.mark.slow
def test_a_broker_restored_from_a_copy_stops_the_table_until_it_is_resumed(own_broker, tmp_path):
    settings, data = Settings(brokers=own_broker.address, broker_timeout=60), own_broker.data / "kafka"
    with ExitStack() as stack:
        equal, longer = sites = [Tickets(stack, tmp_path / name, settings) for name in ("equal", "longer")]
        for site in sites:
            site.add("ab")
        with frozen(own_broker.pid):
            shutil.copytree(data, tmp_path / "copy", ignore=shutil.ignore_patterns("*index"))
        for site in sites:
            site.add("cd")
        worker = longer.start()
        equal.catch_up()
        wait_for(lambda: longer.count() == 4)

        with frozen(worker.pid):
            own_broker.kill()
            shutil.rmtree(data)
            shutil.move(tmp_path / "copy", data)
            own_broker.start()
            equal.add("wx")
            longer.add("wxyz")

        said = "partition 0 was truncated: the message that was read at offset 3 is no longer there"
        starting = equal.start("--until-caught-up")
        assert starting.wait() == 1 and said in starting.said.splitlines()[-1]
        wait_for(lambda: said in worker.said, worker.log)
        assert [site.count() for site in sites] == [4, 4]

        assert [site.command("resume", "ticket").code for site in sites] == [0, 0]
        wait_for(lambda: longer.count() == 8, worker.log)
        # A replay must not take the new messages for those that had their offsets.
        assert equal.command("recollect").code == 0
        equal.catch_up()
        assert equal.count() == 6 and "may be incomplete" in equal.command("status").stdout


def test_compaction_retention_and_transactions_are_no_truncation(kafka_settings, tmp_path):
    with ExitStack() as stack:
        site = Tickets(stack, tmp_path, kafka_settings, **{"cleanup.policy": "compact,delete"})
        producer = Producer(client_config(site.settings, transactional_id=unique()))
        producer.init_transactions(60)
        for key, end in (("a", producer.commit_transaction), ("x", producer.abort_transaction)):
            producer.begin_transaction()
            producer.produce(site.topic, _ticket(key), key)
            producer.flush(60)
            end(60)
        wait_for(lambda: site.admin.end_offsets([(site.topic, 0)])[site.topic, 0] == 4)
        site.catch_up()

        # An aborted message leaves the same gap as a compacted one, without the wait for the broker's cleaner.
        with site.store.write() as connection:
            assert connection.exec_driver_sql("UPDATE positions SET last_offset = 2 WHERE last_offset = 0").rowcount
        site.catch_up()

        for answer in site.admin.client.delete_records([TopicPartition(site.topic, 0, 4)]).values():
            answer.result()
        send(site.settings, site.topic, [_ticket("b")], key="b")
        site.catch_up()
        assert site.count() == 2


def test_a_gap_where_the_last_message_was_is_a_truncation_in_a_topic_that_is_not_compacted(kafka_settings, tmp_path):
    with ExitStack() as stack:
        site = Tickets(stack, tmp_path, kafka_settings, **{"cleanup.policy": "delete"})
        producer = Producer(client_config(site.settings, transactional_id=unique()))
        producer.init_transactions(60)
        producer.begin_transaction()
        producer.produce(site.topic, _ticket("a"))
        producer.commit_transaction(60)
        site.add("b")
        site.catch_up()
        with site.store.write() as connection:  # a transaction's marker is there
            assert connection.exec_driver_sql("UPDATE positions SET last_offset = 1 WHERE last_offset = 2").rowcount
        worker = site.start("--until-caught-up")
        assert worker.wait() == 1 and "was truncated" in worker.said
