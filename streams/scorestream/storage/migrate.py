"""Keeps a store's schema at this release's revision. Alembic is slow to import, so it waits until it is needed."""

import threading
from functools import cache
from pathlib import Path

import sqlalchemy as sa

from scorestream.errors import ScorestreamError

FOLDER = Path(__file__).with_name("migrations")
VERSION_TABLE = "scorestream_version"

_FIRST_FORMAT_TABLES = ("alembic_version", "alert_marks", "generations", "rereads")
_ALEMBIC = threading.Lock()  # it keeps its connection in a global, also for two stores in one process


def is_current(connection: sa.Connection) -> bool:
    """Raises for a store that a newer release has migrated."""
    return sa.inspect(connection).has_table(VERSION_TABLE) and check_format(connection) == _known()[-1]


def check_format(connection: sa.Connection) -> str:
    """The store's revision. Raises for one that this release does not know."""
    revision: str = connection.exec_driver_sql(f"SELECT version_num FROM {VERSION_TABLE}").scalar_one()
    if revision not in _known():
        raise ScorestreamError(f"the store has format {revision}, from a newer release of Scorestream; upgrade to it")
    return revision


@cache
def _known() -> list[str]:
    return sorted(path.name.partition("_")[0] for path in FOLDER.glob("versions/[0-9]*.py"))


def upgrade(connection: sa.Connection) -> None:
    from alembic import command
    from alembic.config import Config

    from scorestream.storage import views

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(FOLDER).replace("%", "%%"))
    tables = sa.inspect(connection)
    with _ALEMBIC:
        if not tables.has_table(VERSION_TABLE) and all(map(tables.has_table, _FIRST_FORMAT_TABLES)):
            # Format 0001 is recorded under Alembic's default name, where release 0.1.0 looks before every write.
            # That table stays, with a format which that release does not know, so that it stops and says why.
            command.stamp(config, "0001")
            connection.exec_driver_sql("UPDATE alembic_version SET version_num = '0002' WHERE version_num = '0001'")
        command.upgrade(config, "head")
    views.create(connection)
