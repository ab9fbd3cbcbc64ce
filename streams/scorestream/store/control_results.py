"""What control indicators found: results with their evidence, and where each indicator stands."""

from typing import Any

import polars as pl
import sqlalchemy as sa

from scorestream.store.bulk import among, insert_frame, read_frame
from scorestream.store.schema import Instant, metadata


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


def standing(connection: sa.Connection, items: pl.Series, template: str) -> pl.DataFrame:
    of_items = among(connection, indicators.c.item, items)
    return read_frame(connection, sa.select(indicators).where(of_items, indicators.c.template == template))


def counts(connection: sa.Connection, items: pl.Series) -> pl.DataFrame:
    """For each item that has indicators, how many are failing or passing, and how many last failed to run."""
    query = sa.select(
        indicators.c.item,
        sa.func.count().filter(indicators.c.status == "fail").label("failing"),
        sa.func.count().filter(indicators.c.status == "pass").label("passing"),
        sa.func.count().filter(indicators.c.outcome == "error").label("errors"),
    )
    return read_frame(connection, query.where(among(connection, indicators.c.item, items)).group_by(indicators.c.item))


def scheduled(connection: sa.Connection) -> pl.DataFrame:
    return read_frame(connection, sa.select(indicators.c.item, indicators.c.template, indicators.c.scheduled_at))


def drop_indicators(connection: sa.Connection, template: str, items: pl.Series) -> None:
    of_items = among(connection, indicators.c.item, items)
    connection.execute(indicators.delete().where(of_items, indicators.c.template == template))


def put_indicators(connection: sa.Connection, template: str, rows: pl.DataFrame) -> None:
    drop_indicators(connection, template, rows["item"])
    insert_frame(connection, indicators, rows)
