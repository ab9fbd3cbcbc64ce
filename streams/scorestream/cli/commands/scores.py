from datetime import date
from typing import Annotated

import typer

from scorestream.cli.options import current_settings
from scorestream.cli.output import Format, FormatOption, print_rows


def command(
    indicator: str,
    by: Annotated[list[str] | None, typer.Option(metavar="BREAKDOWN", help="A row for each element.")] = None,
    element: Annotated[list[str] | None, typer.Option(metavar="BREAKDOWN=VALUE", help="Only this element.")] = None,
    first: Annotated[str | None, typer.Option("--from", metavar="DATE", help="The first period.")] = None,
    last: Annotated[str | None, typer.Option("--to", metavar="DATE", help="The last period.")] = None,
    form: FormatOption = Format.table,
) -> None:
    """Print an indicator's scores."""
    from scorestream.analytics.query import STATUS, Query
    from scorestream.analytics.scores import periods_of, scores, window_of
    from scorestream.analytics.snapshot import Reader
    from scorestream.clock import system_clock
    from scorestream.engine.totals import VALUE
    from scorestream.store.database import Store

    with Store(current_settings().store_url, create=False) as store, Reader(store, system_clock).snapshot() as snapshot:
        window = window_of(snapshot, indicator, *(date.fromisoformat(day) if day else None for day in (first, last)))
        elements = tuple((name, value or None) for name, _, value in (pair.partition("=") for pair in element or ()))
        query = Query(indicator, window, tuple(by or ()), elements)
        rows = scores(snapshot, query).sort(query.cell).select(*query.cell, VALUE, STATUS).rows()
        periods = periods_of(snapshot.definitions, indicator)
    print_rows(["period", *query.by, "value", "status"], [(periods.name(row[0]), *row[1:]) for row in rows], form)
