"""What control indicators found: results with their evidence, and where each indicator stands."""

from typing import Any

import polars as pl
import sqlalchemy as sa

from scorestream.storage.schema import Instant, metadata
from scorestream.storage.statements import among, insert_frame, read_frame


def _key() -> list[sa.Column[Any]]:
    return [sa.Column("item", sa.Text, primary_key=True), sa.Column("template", sa.Text, primary_key=True)]


results = sa.Table(
    "control_results",
    metadata,
    sa.Column("run", sa.BigInteger, primary_key=True),
    *_key(),
    sa.Column("at", Instant, nullable=False),
    sa.Column("outcome", sa.Text, nullable=False),  # pass, fail, empty or error
    sa.Column("value", sa.Double),
    sa.Column("target", sa.Double),
    sa.Column("detail", sa.Text),
    sa.Index(None, "item"),
)

evidence = sa.Table(
    "control_evidence",
    metadata,
    sa.Column("run", sa.BigInteger, primary_key=True),
    *_key(),
    sa.Column("at", Instant, nullable=False),
    sa.Column("entity", sa.Text),
    sa.Column("population", sa.BigInteger),
    sa.Column("records", sa.Text),  # a JSON list
    sa.Column("problem", sa.Text),  # why there is none
)

indicators = sa.Table(
    "control_indicators",
    metadata,
    *_key(),
    sa.Column("run", sa.BigInteger),  # of the latest result, which the next two are from
    sa.Column("outcome", sa.Text),
    sa.Column("value", sa.Double),
    sa.Column("status", sa.Text),  # the latest pass or fail
    sa.Column("status_run", sa.BigInteger),
    sa.Column("previous_status", sa.Text),
    sa.Column("scheduled_at", Instant),  # the latest scheduled run that dealt with it
)

# Kept in step with `indicators`, so that a batch need not read its items' indicators of all other templates.
tallies = sa.Table(
    "control_tallies",
    metadata,
    sa.Column("item", sa.Text, primary_key=True),
    *(sa.Column(name, sa.Integer, nullable=False) for name in ("indicators", "failing", "passing", "errors")),
)

_COUNTED = {
    "indicators": pl.col("item").is_not_null(),
    "failing": pl.col("status").eq_missing("fail"),
    "passing": pl.col("status").eq_missing("pass"),
    "errors": pl.col("outcome").eq_missing("error"),
}


def standing(connection: sa.Connection, items: pl.Series, template: str) -> pl.DataFrame:
    of_items = among(connection, indicators.c.item, items)
    return read_frame(connection, sa.select(indicators).where(of_items, indicators.c.template == template))


def counts(connection: sa.Connection, items: pl.Series) -> pl.DataFrame:
    """For each item that has indicators, how many are failing or passing, and how many last failed to run."""
    query = sa.select(tallies.c.item, tallies.c.failing, tallies.c.passing, tallies.c.errors)
    return read_frame(connection, query.where(among(connection, tallies.c.item, items)))


def scheduled(connection: sa.Connection) -> pl.DataFrame:
    return read_frame(connection, sa.select(indicators.c.item, indicators.c.template, indicators.c.scheduled_at))


def drop_indicators(connection: sa.Connection, template: str, items: pl.Series) -> None:
    before = standing(connection, items, template)
    replace_indicators(connection, before, before.clear())


def replace_indicators(connection: sa.Connection, before: pl.DataFrame, after: pl.DataFrame) -> None:
    """Both are of one template. `before` is as `standing` gave it in this transaction, for all items of `after`."""
    if len(before):
        of_items = among(connection, indicators.c.item, before["item"])
        connection.execute(indicators.delete().where(of_items, indicators.c.template == before["template"][0]))
    insert_frame(connection, indicators, after)
    shares = (
        rows.lazy().select("item", **{name: test.cast(pl.Int64) * sign for name, test in _COUNTED.items()})
        for rows, sign in ((before, -1), (after, 1))
    )
    changes = pl.concat(shares).group_by("item").sum().filter(pl.any_horizontal(pl.exclude("item") != 0)).collect()
    if len(changes):
        changed = among(connection, tallies.c.item, changes["item"])
        if len(held := read_frame(connection, sa.select(tallies).where(changed))):
            connection.execute(tallies.delete().where(changed))
            changes = pl.concat([held, changes]).group_by("item").sum().filter(pl.col("indicators") > 0)
        insert_frame(connection, tallies, changes.sort("item"))
