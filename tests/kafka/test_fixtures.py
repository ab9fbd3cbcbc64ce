import subprocess
import sys
from contextlib import closing
from tempfile import TemporaryDirectory

import psycopg
import pytest

from tests.support.servers import Owner, ask, skip_or_fail


def test_another_process_gets_the_same_server(pytestconfig):
    with closing(Owner()) as owner:
        script = (
            f"import tempfile, tests.support.servers as s; print(s.ask({owner.address!r}, tempfile.TemporaryDirectory))"
        )
        theirs = subprocess.check_output([sys.executable, "-c", script], cwd=pytestconfig.rootpath, text=True)
        assert theirs.strip() == ask(owner.address, TemporaryDirectory)


def test_postgres_keeps_its_data_over_a_crash(own_postgres):
    url = own_postgres.database()
    with psycopg.connect(url) as connection:
        connection.execute("CREATE TABLE kept AS SELECT 7 AS number")

    own_postgres.stop(crash=True)
    with pytest.raises(psycopg.OperationalError):
        psycopg.connect(url)
    own_postgres.start()

    with psycopg.connect(url) as connection:
        assert connection.execute("SELECT number FROM kept").fetchall() == [(7,)]


@pytest.mark.parametrize(("ci", "outcome"), [("true", pytest.fail.Exception), ("", pytest.skip.Exception)])
def test_a_missing_server_fails_only_in_ci(monkeypatch, ci, outcome):
    monkeypatch.setenv("CI", ci)
    with pytest.raises((pytest.fail.Exception, pytest.skip.Exception)) as caught:
        skip_or_fail("no broker")
    assert caught.type is outcome
