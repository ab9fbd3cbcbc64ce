"""What the reports of some indicators come to in each period, for job logs."""

from collections import defaultdict
from collections.abc import Collection

import sqlalchemy as sa

from scorestream.store.reports import reports, starting


def sizes(connection: sa.Connection, names: Collection[str], time: range, without: Collection[str]) -> dict[int, int]:
    """How many scores there are, by the period's start. Cuts with a breakdown in `without` do not count."""
    query = sa.select(reports.c.period_start, sa.func.sum(reports.c.size)).where(*_chosen(names, time, without))
    return {start: int(size) for start, size in connection.execute(query.group_by(reports.c.period_start))}


def withheld(
    connection: sa.Connection, names: Collection[str], time: range, without: Collection[str]
) -> dict[int, list[tuple[str, str]]]:
    """Indicators with their reasons, by the period's start."""
    columns = (reports.c.period_start, reports.c.indicator, reports.c.reason)
    query = sa.select(*columns).distinct().where(*_chosen(names, time, without), reports.c.status == "withheld")
    found = defaultdict(list)
    for start, name, reason in connection.execute(query.order_by(*columns)):
        found[start].append((name, reason))
    return found


def _chosen(names: Collection[str], time: range, without: Collection[str]) -> list[sa.ColumnElement[bool]]:
    cuts = (reports.c.breakdown.not_in(without), reports.c.second_breakdown.not_in(without))
    return [reports.c.indicator.in_(names), *cuts, *starting(reports, time.start, time.stop)]
