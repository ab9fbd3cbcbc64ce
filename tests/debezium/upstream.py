"""A database, and the Debezium connector that sends its changes."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count

import psycopg

from scorestream.connectors.kafka.admin import Admin
from scorestream.settings import Settings
from tests.support.kafka import read_all, unique
from tests.support.waiting import wait_for

# What docs/guides/debezium.md asks for, on any database.
ADVISED = {
    "skipped.operations": "none",
    "value.converter": "org.apache.kafka.connect.json.JsonConverter",
    "value.converter.replace.null.with.default": "false",
    "topic.creation.default.partitions": "1",
    "topic.creation.default.replication.factor": "1",
}


class Upstream:
    """A new database on `server`. A subclass says how to reach it."""

    schema: str

    def __init__(self, server, connect, brokers):
        self.server, self.connect = server, connect
        self.settings = Settings(brokers=brokers, name=unique("shop"), broker_timeout=60)
        self._marks = count()
        self._create()
        self.sql("CREATE TABLE mark (id integer PRIMARY KEY)")
        self.create_topic(self.topic("mark"))

    def topic(self, table):
        return f"{self.settings.name}.{self.schema}.{table}"

    def create_topic(self, name, partitions=1):
        with Admin(self.settings) as admin:
            admin.ensure_record_topic(name, partitions)

    @contextmanager
    def session(self):
        """Gives a function that runs a statement, and returns its rows."""
        with self._open() as connection, connection.cursor() as cursor:

            def execute(statement):
                cursor.execute(statement)
                return list(cursor.fetchall()) if cursor.description else []

            yield execute

    def sql(self, *statements):
        """The rows of the last."""
        with self.session() as execute:
            return [execute(statement) for statement in statements][-1]

    @contextmanager
    def writing(self, statements, pause):
        """During the block another session runs `statements`, `pause` seconds apart."""
        ending = threading.Event()

        def write():
            with self.session() as execute:
                for statement in statements:
                    execute(statement)
                    if ending.wait(pause):
                        return

        with ThreadPoolExecutor(1) as thread:
            writer = thread.submit(write)
            try:
                yield
            finally:
                ending.set()
            writer.result()

    def config(self):
        address = {"database.hostname": "127.0.0.1", "database.port": str(self.server.port)}
        return ADVISED | address | {"topic.prefix": self.settings.name, "poll.interval.ms": "50"} | self._config()

    def capture(self, more=()):
        self.connect.add(self.settings.name, self.config() | dict(more))

    def events(self, table):
        """The payloads on a table's topic, without tombstones."""
        messages = read_all(self.settings, self.topic(table))
        return [json.loads(message.value())["payload"] for message in messages if message.value()]

    def await_read(self):
        """Returns when the connector is past its first snapshot, and has read all that is committed by now.

        Other topics' messages may still be on their way, until Kafka Connect has stopped.
        """
        first = next(self._marks)

        def mark_is_sent():
            self.connect.check()
            self.sql(f"INSERT INTO mark VALUES ({next(self._marks)})")
            return any(event["op"] == "c" and event["after"]["id"] > first for event in self.events("mark"))

        wait_for(mark_is_sent, "the connector to catch up", timeout=180, interval=0.2)


class Postgres(Upstream):
    schema = "public"

    def _create(self):
        self._url = self.server.database()

    def _open(self):
        return psycopg.connect(self._url, autocommit=True)

    def _config(self):
        return {
            "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
            "plugin.name": "pgoutput",
            "database.user": "postgres",
            "database.dbname": self._url.rpartition("/")[2],
        }


class MariaDb(Upstream):
    schema = "shop"

    def _create(self):
        with self.server.connect() as connection:
            connection.query(f"CREATE DATABASE {self.schema}")

    def _open(self):
        return self.server.connect(self.schema)

    def _config(self):
        return {
            "connector.class": "io.debezium.connector.mariadb.MariaDbConnector",
            "database.user": "root",
            "database.password": "",
            "database.server.id": "2",
            "database.include.list": self.schema,
            "schema.history.internal.kafka.bootstrap.servers": self.settings.brokers,
            "schema.history.internal.kafka.topic": f"{self.settings.name}-schemas",
        }
