"""The store behind a pooler, and on databases that it cannot use."""

import sqlite3
from contextlib import ExitStack

import psycopg
import pytest

from scorestream.storage import claims
from scorestream.storage.database import Store, StoreAway, StoreError
from tests.support.desk import Desk
from tests.support.pgbouncer import pgbouncer

DEFINITIONS = """
tables: {ticket: {key: id, updated_at: at}}
sources: {all: {table: ticket}}
breakdowns: {team: {value: team}}
indicators: {all: {source: all, breakdowns: [team]}}
"""


def again(url, options=""):
    """Drops the database, with its sessions, and creates it anew."""
    server, _, name = url.rpartition("/")
    with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
        connection.execute(f"DROP DATABASE {name} WITH (FORCE)")
        connection.execute(f"CREATE DATABASE {name} {options}")


def test_records_are_collected_and_read_through_pgbouncer(tmp_path, postgres_url, cli):
    with pgbouncer(postgres_url) as url, Desk(tmp_path, DEFINITIONS, url) as desk:
        with ExitStack() as held:  # so that the pool has several sessions to go round
            for _ in range(3):
                held.enter_context(desk.store.read())
        desk.collect([{"id": n, "at": "2024-05-01T10:00:00Z", "team": "ab"[n % 2]} for n in range(5)])
        assert desk.rows("all", "2024-05-02", by=["team"]) == [
            ("2024-05-02", "a", 3, "final"),
            ("2024-05-02", "b", 2, "final"),
        ]
        assert cli("status", env=desk.env).code == 0


def test_a_restore_behind_pgbouncer_is_noticed_on_a_connection_that_outlasts_it(postgres_url):
    with pgbouncer(postgres_url) as url, Store(url) as store:
        with store.one_epoch() as epoch:
            with store.write() as connection:
                before = connection.connection.driver_connection
            again(postgres_url)
            Store(postgres_url).close()
            with pytest.raises(StoreAway, match="has restarted"), store.write():
                pass
        with store.write() as connection:
            assert claims.claim(connection, "turn", None, 1)
            assert connection.connection.driver_connection is before and store.epoch != epoch


def test_a_reader_without_a_worker_forgets_what_a_restored_database_numbers_anew(tmp_path, postgres_url, cli):
    with Desk(tmp_path, "indicators: {budget: {manual: true, frequency: daily}}", postgres_url) as serving:
        for value in (1, 2):
            again(postgres_url)
            with Desk(tmp_path, serving.config.read_text(), postgres_url) as restored:
                restored.collect()
            assert cli("enter", "budget", "--period", "2024-05-31", "--value", value, env=serving.env).code == 0
            assert serving.values("budget", "2024-05-31") == [value]


def test_what_pgbouncer_refuses_is_not_waited_for(postgres_url):
    with pgbouncer(postgres_url, "statement") as url:
        refusals = {"": "statement pooling", "_typo": "no such database", "?options=-cwork_mem%3D9MB": "unsupported"}
        for ending, reason in refusals.items():
            with pytest.raises(StoreError, match=reason) as refusal:
                Store(url + ending)
            assert not isinstance(refusal.value, StoreAway)


def test_a_direct_connection_still_prepares_its_statements(postgres_url):
    with Store(postgres_url) as store, store.read() as connection:
        assert connection.connection.driver_connection.prepare_threshold is not None


@pytest.mark.parametrize("encoding", ["LATIN1", "SQL_ASCII"])
def test_a_database_that_is_not_utf8_gets_one_line(postgres_url, cli, encoding):
    again(postgres_url, f"ENCODING '{encoding}' TEMPLATE template0")
    result = cli("status", "--store", postgres_url)
    [line] = result.stderr.splitlines()
    assert result.code == 1 and f"has the encoding {encoding}, and the store needs UTF8" in line


def test_the_clients_own_encoding_does_not_matter(postgres_url, monkeypatch):
    monkeypatch.setenv("PGCLIENTENCODING", "LATIN1")
    with Store(postgres_url) as store, store.write() as connection:
        assert claims.claim(connection, "東京", None, 1) and claims.claimed_until(connection, "東京") == 1


def test_an_old_sqlite_gets_one_line_and_no_file(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    monkeypatch.setattr(sqlite3, "sqlite_version", "3.34.1")
    with pytest.raises(StoreError, match=r"needs SQLite 3\.35 or later, and this Python has 3\.34\.1"):
        Store(f"sqlite:///{tmp_path}/s.db")
    assert not list(tmp_path.iterdir())
