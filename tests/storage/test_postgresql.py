"""Stalls, restarts and refusals."""

import pytest
import sqlalchemy as sa

from scorestream.storage import claims, postgresql
from scorestream.storage.database import Store, StoreAway, StoreError
from tests.support.servers import frozen


@pytest.fixture(autouse=True)
def _impatient(monkeypatch):
    monkeypatch.setattr(postgresql, "_SILENCE", 0.1)
    monkeypatch.setattr(postgresql, "_END_STALLED_WRITER", postgresql._END_STALLED_WRITER.replace("8s", "0.2s"))


def test_a_writer_that_stalls_within_a_statement_loses_its_turn(postgres_url):
    with Store(postgres_url) as stalled, Store(postgres_url) as other:
        with pytest.raises(StoreAway), stalled.write() as connection:
            claims.claim(connection, "turn", None, 1)
            connection.connection.driver_connection.pgconn.exec_(b"COPY claims FROM STDIN")
            with other.write() as second:
                assert claims.claim(second, "turn", None, 2)
        with stalled.read() as connection:
            assert claims.claimed_until(connection, "turn") == 2


def test_a_slow_statement_is_waited_for(postgres_url):
    with Store(postgres_url) as store, store.write() as connection:
        assert connection.scalar(sa.text("SELECT 1 FROM pg_sleep(0.6)")) == 1


def test_a_hung_server_is_away_and_a_restart_ends_the_era(own_postgres):
    with Store(f"{own_postgres.database()}?connect_timeout=2") as store:
        with store.one_epoch() as epoch:
            with pytest.raises(StoreAway, match="does not answer"), store.read() as held, frozen(own_postgres.pid):
                held.execute(sa.text("SELECT 1"))
            with store.read():
                assert store.epoch == epoch
            own_postgres.stop()
            own_postgres.start()
            with pytest.raises(StoreAway, match="has restarted"), store.write():
                pass
        with store.write():
            assert store.epoch != epoch


def test_a_missing_database_is_not_waited_for_and_the_password_stays_hidden(postgres_url):
    with pytest.raises(StoreError, match="does not exist") as refusal:
        Store(postgres_url.replace("postgres@", "postgres:hunter2@") + "_typo")
    assert not isinstance(refusal.value, StoreAway)
    assert "hunter2" not in str(refusal.value)
