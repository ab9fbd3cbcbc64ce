"""What the store holds under a table's or an indicator's name, and the log of the names that each has had."""

import importlib
import pkgutil
from typing import Literal

import sqlalchemy as sa

from scorestream import storage
from scorestream.storage.schema import metadata, next_number

Kind = Literal["table", "indicator"]

renames = sa.Table(
    "renames",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("old_name", sa.Text, nullable=False),
    sa.Column("new_name", sa.Text, nullable=False),
    sa.Column("generation", sa.Integer, nullable=False),  # the one that was served then
)

_LATEST_FIRST = sa.select(renames).order_by(renames.c.id.desc())


def former(connection: sa.Connection, kind: Kind, name: str) -> list[str]:
    """The earlier names of what has this name now, the latest first."""
    found = [name]
    for row in connection.execute(_LATEST_FIRST.filter_by(kind=kind)).all():
        if row.new_name == found[-1]:
            found.append(row.old_name)
        elif row.old_name == found[-1]:  # until then, the name was another's
            break
    return found[1:]


def since(connection: sa.Connection, kind: Kind, generation: int) -> list[tuple[str, str]]:
    """Each old and new name from the end of that generation on, in order."""
    rows = connection.execute(_LATEST_FIRST.filter_by(kind=kind).where(renames.c.generation >= generation)).all()
    return [(row.old_name, row.new_name) for row in reversed(rows)]


def first_name(connection: sa.Connection, table: str) -> str:
    """It never changes, so it is the one to use in digests and message keys."""
    return [table, *former(connection, "table", table)][-1]


def record(connection: sa.Connection, kind: Kind, old: str, new: str, generation: int) -> None:
    row = {"kind": kind, "old_name": old, "new_name": new, "generation": generation}
    connection.execute(renames.insert().values(id=next_number(connection, "rename"), **row))


def take_back(connection: sa.Connection, generation: int) -> list[tuple[str, str]]:
    """Deletes the renames of tables that were made while that generation was served, and gives them latest first."""
    rows = connection.execute(_LATEST_FIRST.filter_by(kind="table", generation=generation)).all()
    connection.execute(renames.delete().filter_by(kind="table", generation=generation))
    return [(row.old_name, row.new_name) for row in rows]


def columns(kind: Kind) -> list[sa.Column[str]]:
    """Those by which rows belong to a table or an indicator, in an order in which the rows can be deleted."""
    for module in pkgutil.iter_modules(storage.__path__):  # each declares its tables as it is imported
        importlib.import_module(f"{storage.__name__}.{module.name}")
    if kind == "indicator":  # reports and their audit say what was published under a name, so they stay with it
        return [metadata.tables[table].c.indicator for table in ("entered_scores", "floors", "closed_indicators")]
    # A producer's table is the one that it reports, whatever the definitions call it.
    tables = (table for table in reversed(metadata.sorted_tables) if table.name != "producers")
    return [table.c.table_name for table in tables if "table_name" in table.c]


def move(connection: sa.Connection, kind: Kind, old: str, new: str) -> None:
    """What an earlier holder of the new name has left behind is deleted."""
    for column in columns(kind):
        connection.execute(column.table.delete().where(column == new))
        connection.execute(column.table.update().where(column == old).values({column: new}))


def drop(connection: sa.Connection, kind: Kind, name: str) -> None:
    """A table's erasures stay, so that their records stay out if it is defined again."""
    for column in columns(kind):
        if column.table.name not in ("erasures", "outdated_streams"):
            connection.execute(column.table.delete().where(column == name))
