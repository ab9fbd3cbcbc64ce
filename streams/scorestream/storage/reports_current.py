"""One period's reports of many indicators, for metrics."""

from collections.abc import Collection, Mapping

import sqlalchemy as sa

from scorestream.storage.reports import WITHDRAWN, Report, reported_labels, reports


def starting_at(
    connection: sa.Connection,
    starts: Mapping[int, Collection[str]],
    breakdowns: Collection[str],
    domains: Collection[str],
    *,
    cells: bool = True,
    largest: int | None = None,
) -> list[Report]:
    """`starts` gives the indicators for each period's start. Pairs are left out, as are sizes above `largest`."""
    c = reports.c
    # Every column of the key is named, so that the length of the history costs nothing.
    query = sa.select(*c[:-1], c.cells if cells else sa.literal_column("''")).where(
        c.breakdown.in_(list(breakdowns)), c.second_breakdown == "", c.domain.in_(domains), c.status != WITHDRAWN
    )
    query = query if largest is None else query.where(c.size <= largest)
    return [
        Report._make(row)
        for start, indicators in starts.items()
        for row in connection.execute(query.where(c.indicator.in_(indicators), c.period_start == start))
    ]


def labels_of(
    connection: sa.Connection, breakdowns: Collection[str], elements: Collection[str]
) -> dict[tuple[str, str], str]:
    """By breakdown and element."""
    c, storable = reported_labels.c, [element for element in elements if "\0" not in element]
    query = sa.select(reported_labels).where(c.breakdown.in_(breakdowns), c.element.in_(storable))
    return {(breakdown, element): label for breakdown, element, label in connection.execute(query)}
