import importlib
import pkgutil
import subprocess
import sys

import pytest
import sqlalchemy as sa
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.config import Config
from alembic.migration import MigrationContext

import scorestream.store
from scorestream.store.control_results import tallies
from scorestream.store.database import Store
from scorestream.store.migrate import FOLDER
from scorestream.store.schema import metadata


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_the_migrations_make_exactly_the_declared_tables(database, request, tmp_path):
    for module in pkgutil.iter_modules(scorestream.store.__path__):
        importlib.import_module(f"scorestream.store.{module.name}")
    url = request.getfixturevalue("postgres_url") if database == "postgresql" else f"sqlite:///{tmp_path}/s.db"
    with Store(url) as store, store.read() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_an_older_stores_control_indicators_are_tallied(tmp_path):
    url = f"sqlite:///{tmp_path}/s.db"
    with sa.create_engine(url, poolclass=sa.NullPool).begin() as connection:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(FOLDER))
        command.upgrade(config, "0001")
        connection.exec_driver_sql(
            "INSERT INTO control_indicators (item, template, status, outcome) VALUES "
            "('a', 't', 'fail', 'error'), ('a', 'u', 'pass', 'pass'), ('a', 'v', 'pass', 'pass'), "
            "('b', 't', NULL, NULL)"
        )
    with Store(url) as store, store.read() as connection:
        assert sorted(connection.execute(tallies.select())) == [("a", 3, 1, 2, 1), ("b", 1, 0, 0, 0)]


def test_a_current_sqlite_store_is_written_without_loading_postgresqls_dialect(tmp_path):
    url = f"sqlite:///{tmp_path}/s.db"
    Store(url).close()
    script = (
        "import sys; from scorestream.store import database, floors\n"
        "with database.Store(sys.argv[1]).write() as connection: floors.raise_to(connection, 'open', 1)\n"
        "print(*sys.modules)"
    )
    loaded = subprocess.run([sys.executable, "-c", script, url], capture_output=True, text=True, check=True).stdout
    assert "sqlalchemy.dialects.sqlite" in loaded and "sqlalchemy.dialects.postgresql" not in loaded
