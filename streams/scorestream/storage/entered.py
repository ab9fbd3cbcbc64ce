"""Scores that people have entered or imported.

They are kept by the period's name, so that they outlast a change of time zone, and belong to no generation.
"""

from collections.abc import Sequence
from typing import NamedTuple

import orjson
import sqlalchemy as sa

from scorestream.storage.schema import Instant, last_number, metadata, next_number
from scorestream.storage.statements import upsert

entered_scores = sa.Table(
    "entered_scores",
    metadata,
    sa.Column("indicator", sa.Text, primary_key=True),
    sa.Column("frequency", sa.Text, primary_key=True),
    sa.Column("period", sa.Text, primary_key=True),
    sa.Column("domain", sa.Text, primary_key=True),
    sa.Column("elements", sa.Text, primary_key=True),  # a JSON object with sorted keys
    sa.Column("value", sa.Double, nullable=False),
    sa.Column("count", sa.BigInteger, nullable=False),
    sa.Column("entered_at", Instant, nullable=False),
)

_KEY = [column.name for column in entered_scores.primary_key]


class Entered(NamedTuple):
    period: str
    domain: str  # empty for all records
    elements: dict[str, str | None]  # by breakdown
    value: float | None  # None takes the score away
    records: int = 1  # how many values an average rests on


def save(connection: sa.Connection, indicator: str, frequency: str, scores: Sequence[Entered], now: int) -> None:
    """Each replaces the score of its cell. No cell may be given twice."""
    rows = [
        {
            "indicator": indicator,
            "frequency": frequency,
            "period": score.period,
            "domain": score.domain,
            "elements": orjson.dumps(score.elements, option=orjson.OPT_SORT_KEYS).decode(),
            "value": score.value,
            "count": score.records,
            "entered_at": now,
        }
        for score in scores
    ]
    if gone := [{name: row[name] for name in _KEY} for row in rows if row["value"] is None]:
        same_cell = (entered_scores.c[name] == sa.bindparam(name) for name in _KEY)
        connection.execute(entered_scores.delete().where(*same_cell), gone)
    if given := [row for row in rows if row["value"] is not None]:
        insert = upsert(connection, entered_scores)
        changes = {name: insert.excluded[name] for name in ("value", "count", "entered_at")}
        connection.execute(insert.on_conflict_do_update(index_elements=_KEY, set_=changes), given)
    revise(connection)


def of(connection: sa.Connection, indicator: str, frequency: str) -> list[Entered]:
    query = sa.select(*entered_scores.c["period", "domain", "elements", "value", "count"]).where(
        entered_scores.c.indicator == indicator, entered_scores.c.frequency == frequency
    )
    return [
        Entered(period, domain, orjson.loads(cell), *rest) for period, domain, cell, *rest in connection.execute(query)
    ]


def indicators(connection: sa.Connection) -> set[str]:
    """Those that have any."""
    return set(connection.scalars(sa.select(entered_scores.c.indicator).distinct()))


def revision(connection: sa.Connection) -> int:
    """It rises whenever entered scores or cutoffs change, and is 0 until they first do."""
    return last_number(connection, "entered")


def revise(connection: sa.Connection) -> None:
    next_number(connection, "entered")
