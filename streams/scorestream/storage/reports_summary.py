"""What the reports of some indicators come to in each period, for job logs."""

from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

import sqlalchemy as sa

from scorestream.storage.reports import reports, starting


class Summary(NamedTuple):
    """Both are by the period's start."""

    sizes: dict[int, int]  # how many scores there are
    withheld: dict[int, list[tuple[str, str]]]  # indicators with their reasons


def summary(connection: sa.Connection, names: Collection[str], time: range, without: Collection[str]) -> Summary:
    """Cuts with a breakdown in `without` do not count."""
    c, found = reports.c, Summary({}, defaultdict(list))
    cuts = (c.breakdown.not_in(without), c.second_breakdown.not_in(without))
    chosen = (c.indicator.in_(names), *cuts, *starting(reports, time.start, time.stop))
    withheld = c.status == "withheld"
    query = sa.select(c.period_start, sa.func.sum(c.size), sa.func.count().filter(withheld)).where(*chosen)
    periods = connection.execute(query.group_by(c.period_start)).all()
    found.sizes.update((start, int(size)) for start, size, _ in periods)
    if any(count for *_, count in periods):
        columns = (c.period_start, c.indicator, c.reason)
        held_back = sa.select(*columns).distinct().where(*chosen, withheld).order_by(*columns)
        for start, name, reason in connection.execute(held_back):
            found.withheld[start].append((name, reason))
    return found
