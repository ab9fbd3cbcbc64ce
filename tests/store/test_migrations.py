import importlib
import pkgutil
import subprocess
import sys

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

import scorestream.store
from scorestream.store.database import Store
from scorestream.store.schema import metadata


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_the_migrations_make_exactly_the_declared_tables(database, request, tmp_path):
    for module in pkgutil.iter_modules(scorestream.store.__path__):
        importlib.import_module(f"scorestream.store.{module.name}")
    url = request.getfixturevalue("postgres_url") if database == "postgresql" else f"sqlite:///{tmp_path}/s.db"
    with Store(url) as store, store.read() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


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
