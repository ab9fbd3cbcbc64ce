import importlib
import pkgutil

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
