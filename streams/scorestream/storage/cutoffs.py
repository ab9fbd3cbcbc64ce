"""Retention cutoffs: an indicator has no score for a period that starts before its cutoff."""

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
    """A cutoff never goes down, since what lay below it may be gone."""
    put_rows(connection, cutoffs, [(indicator, max(cutoff, every(connection).get(indicator, cutoff)))])
    revise(connection)


def every(connection: sa.Connection) -> dict[str, int]:
    return {row.indicator: row.floor for row in connection.execute(sa.select(cutoffs))}
