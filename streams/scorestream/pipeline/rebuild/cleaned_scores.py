"""Brings cleaned scores back once the cleaner's rules would keep them, as far as the versions are still kept."""

import sqlalchemy as sa

from scorestream.model.definitions.model import Definitions
from scorestream.query.retention import still_wanted
from scorestream.storage import builds, cutoffs, erasures, generations


def lower_cutoffs(connection: sa.Connection, d: Definitions, now: int, *, dry: bool) -> set[int]:
    """Lowers them to what these definitions give, unless `dry`. The result is the builds that then lack periods."""
    stored = cutoffs.every(connection)
    if (wanted := still_wanted(d, stored, now)) != stored and not dry:
        cutoffs.replace(connection, wanted)
    every, by_table, lacking = builds.every(connection), erasures.version_cutoffs(connection), set()
    for generation in generations.active(connection):
        for source, number in generation.builds.items():
            if cleaned := every[number].cleaned_before:
                plan = generation.plan(source)
                earliest = min((wanted.get(name, 0) for name in plan.tallies), default=0)
                if cleaned > max(earliest, *(by_table.get(part.table, 0) for part in plan.projection.walk())):
                    lacking.add(number)
    return lacking
