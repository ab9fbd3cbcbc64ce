from typing import Annotated

import typer

from scorestream.cli.options import Children, Domains, Elements, Frequency, Zone, reading
from scorestream.cli.output import Format, FormatOption, note, print_rows
from scorestream.errors import UsageError


def command(
    indicator: Annotated[str | None, typer.Argument(help="Default: all.")] = None,
    by: Annotated[list[str] | None, typer.Option(metavar="BREAKDOWN", help="A row for each element.")] = None,
    element: Elements = None,
    first: Annotated[str | None, typer.Option("--from", metavar="DATE", help="Default: the first period.")] = None,
    last: Annotated[str | None, typer.Option("--to", metavar="DATE", help="Default: the last closed one.")] = None,
    frequency: Frequency = None,
    timezone: Zone = None,
    series: Annotated[str | None, typer.Option(metavar="NAME", help="Such as 'By month SUM'.")] = None,
    domain: Domains = None,
    children: Children = False,
    form: FormatOption = Format.table,
) -> None:
    """List the closed scores that later changes would have moved, and by how much."""
    from scorestream.query.closed.adjustments import adjustments, table_of
    from scorestream.query.parsing import parse_query
    from scorestream.query.variants import varied
    from scorestream.storage import closings

    if not indicator and (by or element or frequency or series or domain):
        raise UsageError("name an indicator to choose its breakdowns, frequency, series or domain")
    found = []
    with reading() as served:
        if not (closed := closings.closed_until(served.connection)):
            raise UsageError("no period is closed; 'scorestream close --through DATE' closes some")
        for name in [indicator] if indicator else filter(closed.__contains__, served.definitions.indicators):
            snapshot = varied(served, name, frequency, timezone)
            query = parse_query(
                snapshot,
                name,
                by=by or (),
                elements=element or (),
                first=first,
                last=last or "now",
                series=series,
                domain=domain or (),
                children=children,
            )
            found += adjustments(snapshot, query, from_first=not first)
    if found or form != Format.table:
        print_rows(*table_of(tuple(dict.fromkeys(by or ())), found, labelled=form == Format.table), form)
    if not found:
        note("None of these closed scores would be different now.")
