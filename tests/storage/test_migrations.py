import importlib
import pkgutil
import re
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

import scorestream
from scorestream.storage import generations
from scorestream.storage.database import Store
from scorestream.storage.migrate import VERSION_TABLE
from scorestream.storage.schema import metadata
from tests.support.new_stores import upgrade_as_before


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_the_migrations_make_exactly_the_declared_tables(database, request, tmp_path):
    for module in pkgutil.walk_packages(scorestream.__path__, "scorestream."):
        if {"storage", "tables"} & {*module.name.split(".")} and "migrations" not in module.name:
            importlib.import_module(module.name)
    url = request.getfixturevalue("postgres_url") if database == "postgresql" else f"sqlite:///{tmp_path}/s.db"
    with Store(url) as store, store.read() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": VERSION_TABLE})
        assert compare_metadata(context, metadata) == []


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_another_applications_alembic_version_is_left_alone(database, request, tmp_path):
    url = request.getfixturevalue("postgres_url") if database == "postgresql" else f"sqlite:///{tmp_path}/s.db"
    engine = sa.create_engine(re.sub(r"^postgres\w*:", "postgresql+psycopg:", url), poolclass=sa.NullPool)
    with engine.begin() as connection:
        connection.exec_driver_sql("CREATE TABLE alembic_version (version_num text)")
        connection.exec_driver_sql("INSERT INTO alembic_version VALUES ('0001')")
    for _ in range(2):
        with Store(url) as store, store.write() as connection:
            assert generations.active(connection) == []
            assert connection.exec_driver_sql("SELECT * FROM alembic_version").all() == [("0001",)]


def test_the_new_stores_of_other_tests_equal_a_migrated_one(tmp_path, monkeypatch):
    def dump(name):
        Store(f"sqlite:///{tmp_path}/{name}").close()
        with closing(sqlite3.connect(tmp_path / name)) as connection:
            return list(connection.iterdump())

    migrated = dump("migrated")
    monkeypatch.setattr("scorestream.storage.database.upgrade", upgrade_as_before)
    assert dump("first") == dump("repeated") == migrated


def test_a_current_sqlite_store_is_written_without_loading_postgresqls_dialect(tmp_path):
    url = f"sqlite:///{tmp_path}/s.db"
    Store(url).close()
    script = (
        "import sys; from scorestream.storage import database, cutoffs\n"
        "with database.Store(sys.argv[1]).write() as connection: cutoffs.raise_to(connection, 'open', 1)\n"
        "print(*sys.modules)"
    )
    loaded = subprocess.run([sys.executable, "-c", script, url], capture_output=True, text=True, check=True).stdout
    assert "sqlalchemy.dialects.sqlite" in loaded and "sqlalchemy.dialects.postgresql" not in loaded
