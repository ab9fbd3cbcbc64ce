from typing import Annotated, Literal

import typer

from scorestream.cli.options import AsReported, Children, Current, Domains, Elements, Frequency, Zone, reading
from scorestream.cli.output import Format, FormatOption, note


def command(
    indicator: str,
    by: Annotated[list[str] | None, typer.Option(metavar="BREAKDOWN", help="A row for each element.")] = None,
    element: Elements = None,
    first: Annotated[
        str | None, typer.Option("--from", metavar="DATE", help="The first period: a date, time, month or year.")
    ] = None,
    last: Annotated[
        str | None, typer.Option("--to", metavar="DATE", help="The last period (default: now, or where old data ends).")
    ] = None,
    frequency: Frequency = None,
    timezone: Zone = None,
    series: Annotated[
        str | None, typer.Option(metavar="NAME", help="Combines scores, as in '7d running AVG' or 'Year to date SUM'.")
    ] = None,
    domain: Domains = None,
    children: Children = False,
    top: Annotated[
        int | None, typer.Option(min=1, help="Only this many elements of each period, or without --by periods.")
    ] = None,
    sort: Annotated[Literal["highest", "lowest"] | None, typer.Option(help="Which values come first.")] = None,
    current: Current = False,
    as_reported: AsReported = None,
    form: FormatOption = Format.table,
) -> None:
    """Print an indicator's scores."""
    from scorestream.cli.score_output import print_scores
    from scorestream.pipeline.materialize.reported import reported_at
    from scorestream.query.notes import notes
    from scorestream.query.parsing import parse_query
    from scorestream.query.ranking import Ranking
    from scorestream.query.remarks import closing_remarks, future_remarks, series_remarks
    from scorestream.query.scores import periods_of, scores
    from scorestream.query.variants import varied

    with reading() as served:
        snapshot = reported_at(varied(served, indicator, frequency, timezone, current), as_reported)
        d = snapshot.definitions
        query = parse_query(
            snapshot,
            indicator,
            by=by or (),
            elements=element or (),
            first=first,
            last=last,
            series=series,
            domain=domain or (),
            children=children,
        )
        found = Ranking(top, sort).rows(snapshot, query, scores(snapshot, query))
        remarks = [
            *notes(snapshot, indicator, in_full=True),
            *series_remarks(d, query),
            *future_remarks(snapshot, query),
        ]
        closed = closing_remarks(snapshot, query)
    print_scores(d.indicators[indicator], query, found, remarks, form, trends=not (top or sort))
    note(*closed)
    if not found:
        periods = periods_of(d, indicator, query.series)
        note(f"No scores from {periods.name(query.window[0])} to {periods.name(query.window[-1])}.")
