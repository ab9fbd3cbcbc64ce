"""A store that has gone back in time."""

import sqlite3
from contextlib import closing

import psycopg
import pytest
from confluent_kafka import TopicPartition

from tests.support.kafka import send
from tests.support.servers import frozen
from tests.support.waiting import wait_for


def copy(source, target):
    with closing(sqlite3.connect(source)) as one, closing(sqlite3.connect(target)) as other:
        one.backup(other)


def test_an_older_store_and_an_empty_one_catch_up(site):
    store, backup = site.folder / "scorestream.db", site.folder / "backup.db"
    site.send()
    site.catch_up()
    copy(store, backup)
    site.send()
    site.catch_up()

    copy(backup, store)
    site.catch_up()
    assert site.differences() == []

    site.store.close()
    store.unlink()
    assert site.take_over().code == 0
    site.catch_up()
    assert site.differences() == []


def test_what_has_expired_since_the_backup_is_named(site):
    values = (value for _, value in site.changes)
    send(site.settings, site.topic, [next(values) for _ in range(3)], partition=1)
    site.catch_up()
    send(site.settings, site.topic, [next(values) for _ in range(7)], partition=1)
    for answer in site.admin.client.delete_records([TopicPartition(site.topic, 1, 8)]).values():
        answer.result()

    older = site.start("--until-caught-up")
    assert older.wait() == 1
    assert f"offsets 3 to 7 of topic '{site.topic}' partition 1 expired" in older.said.splitlines()[-1]
    empty = f"sqlite:///{site.folder}/empty.db"
    assert site.take_over(store=empty).code == 0
    said = site.catch_up(store=empty).said
    assert f"offsets 0 to 7 of topic '{site.topic}' partition 1 had expired" in said


@pytest.mark.slow
def test_a_failover_to_a_database_that_lags_is_caught_up_by_the_running_worker(shared_site):
    site = shared_site
    server, _, name = site.url.rpartition("/")
    site.send()
    site.catch_up()
    with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}_old TEMPLATE {name}")
        worker = site.start()
        for sent in (150, 200):
            site.send(50)
            wait_for(lambda: site.offsets_read() == sent)  # noqa: B023
        site.settle(on_topic=False)

        with frozen(worker.pid):
            connection.execute("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = %s", [name])
            with connection.transaction():
                connection.execute(f"ALTER DATABASE {name} RENAME TO {name}_new")
                connection.execute(f"ALTER DATABASE {name}_old RENAME TO {name}")

    site.settle()
    site.send()
    site.settle()
    assert worker.stop() == 0
