"""The notes on each indicator, as last collected. They lie apart, so that a change rewrites no closed report."""

from collections.abc import Mapping, Sequence

import sqlalchemy as sa

from scorestream.storage.reports import reports
from scorestream.storage.schema import metadata

reported_notes = sa.Table(
    "reported_notes",
    metadata,
    sa.Column("indicator", sa.Text, primary_key=True),
    sa.Column("notes", sa.Text, nullable=False),  # a line each
)


def every(connection: sa.Connection) -> dict[str, list[str]]:
    """By indicator, for those that have any."""
    return {name: lines.split("\n") for name, lines in connection.execute(sa.select(reported_notes))}


def put(connection: sa.Connection, changed: Mapping[str, Sequence[str]], revision: int) -> None:
    """The reports of periods that have not closed carry the notes, so those are published again."""
    for name, lines in changed.items():
        connection.execute(reported_notes.delete().filter_by(indicator=name))
        if lines:
            connection.execute(reported_notes.insert().values(indicator=name, notes="\n".join(lines)))
        connection.execute(reports.update().filter_by(indicator=name, final_at=None).values(revision=revision))
