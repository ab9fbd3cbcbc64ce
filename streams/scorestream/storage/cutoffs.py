"""Retention cutoffs: an indicator has no score for a period that starts before its cutoff."""

from collections.abc import Mapping

import sqlalchemy as sa

from scorestream.storage.entered import revise
from scorestream.storage.schema import Instant, metadata
from scorestream.storage.statements import put_rows

cutoffs = sa.Table(
    "floors",
    metadata,
    sa.Column("indicator", sa.Text, primary_key=True),
    sa.Column("floor", Instant, nullable=False),
)


def raise_to(connection: sa.Connection, indicator: str, cutoff: int) -> None:
    put_rows(connection, cutoffs, [(indicator, max(cutoff, every(connection).get(indicator, cutoff)))])
    revise(connection)


def replace(connection: sa.Connection, by_indicator: Mapping[str, int]) -> None:
    """Lowering one is safe, because a build that has lost the periods below it says so itself."""
    connection.execute(cutoffs.delete())
    put_rows(connection, cutoffs, list(by_indicator.items()))
    revise(connection)


def every(connection: sa.Connection) -> dict[str, int]:
    return {row.indicator: row.floor for row in connection.execute(sa.select(cutoffs))}
