"""`scorestream report`."""

from pathlib import Path
from typing import Annotated

import typer

from scorestream.cli.options import Children, Domains, Elements, current_settings
from scorestream.cli.output import note
from scorestream.errors import ScorestreamError, UsageError
from scorestream.suggest import known


def command(
    dashboard: str,
    out: Annotated[Path, typer.Option(metavar="FILE", help="It ends in .html or .xlsx.", dir_okay=False)],
    period: Annotated[
        str,
        typer.Option(metavar="DATE", help="A month, week, quarter or year, or a day in a period (default: the last)."),
    ] = "",
    frequency: Annotated[str, typer.Option(metavar="NAME", help="In place of the dashboard's.")] = "",
    compare: Annotated[str, typer.Option(metavar="WHAT", help="usual, previous, year, none, or a period.")] = "",
    element: Elements = None,
    domain: Domains = None,
    children: Children = False,
) -> None:
    """Write a dashboard for one period to a file."""
    from scorestream.cli.reading import opened
    from scorestream.features.dashboards.current import current_dashboards
    from scorestream.features.dashboards.reports import report_board, report_file
    from scorestream.features.dashboards.selection import Wanted
    from scorestream.web.parameters import Choice

    if out.suffix.lower() not in (".html", ".xlsx"):
        raise UsageError(f"cannot tell the format of {out}; name a file that ends in .html or .xlsx")
    if "" in (domain or ()):
        raise UsageError("--domain is empty")
    settings = current_settings()
    wanted = Wanted(period, frequency, compare, Choice(tuple(element or ()), tuple(domain or ()), children))
    with opened(settings) as reader, reader.snapshot() as snapshot:
        if not (dashboards := current_dashboards(settings.config, snapshot).dashboards):
            raise UsageError("the definitions have no 'dashboards'")
        board = report_board(
            settings, snapshot, dashboard, dashboards[known("dashboard", dashboard, dashboards)], wanted
        )
        content = report_file(board, "xlsx" if out.suffix.lower() == ".xlsx" else "html")
        remarks = [*board.warnings, *(f"{tile.title}: {tile.problem}" for tile in board.tiles if tile.problem)]
    try:
        out.write_bytes(content)
    except OSError as error:
        raise ScorestreamError(f"cannot write {out}: {error.strerror}") from None
    note(*remarks, f"Wrote {board.title}, {board.selection.in_words(board.selection.at)}, to {out}")
