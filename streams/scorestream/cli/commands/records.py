from typing import Annotated

import typer

from scorestream.cli.options import AsReported, Children, Current, Domains, Elements, Frequency, Period, Zone, reading
from scorestream.cli.output import Format, FormatOption, note, print_rows
from scorestream.errors import ScorestreamError


def command(
    indicator: str,
    period: Period,
    element: Elements = None,
    compare: Annotated[
        str | None, typer.Option(metavar="DATE", help="Another period: what moved in, moved out and is shared.")
    ] = None,
    series: Annotated[str | None, typer.Option(help="Such as `By week SUM`: the records of all its periods.")] = None,
    domain: Domains = None,
    children: Children = False,
    frequency: Frequency = None,
    timezone: Zone = None,
    field: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Only this field, beside the key.")] = None,
    top: Annotated[int | None, typer.Option(min=1, help="Only this many, those with the highest values.")] = None,
    offset: Annotated[int, typer.Option(min=0, help="Records to skip.")] = 0,
    limit: Annotated[int | None, typer.Option(min=0, help="The most records to print.")] = None,
    current: Current = False,
    as_reported: AsReported = None,
    form: FormatOption = Format.table,
) -> None:
    """Print the records behind a score, as they were then."""
    from scorestream.pipeline.materialize.reported import reported_at
    from scorestream.query.notes import notes
    from scorestream.query.parsing import parse_period_query
    from scorestream.query.records.display import summary, table_of
    from scorestream.query.records.lists import RecordPage, comparisons, record_lists
    from scorestream.query.records.why import other_period
    from scorestream.query.remarks import closing_remarks
    from scorestream.query.variants import varied

    page = RecordPage(offset, limit, field or (), top)
    with reading() as served:
        snapshot = reported_at(varied(served, indicator, frequency, timezone, current), as_reported)
        d = snapshot.definitions
        query = parse_period_query(
            snapshot, indicator, period, elements=element or (), series=series, domain=domain or (), children=children
        )
        lists = (
            record_lists(snapshot, query, page)
            if compare is None
            else comparisons(snapshot, query, other_period(snapshot, query, compare), page)
        )
        remarks = notes(snapshot, indicator, in_full=True) + closing_remarks(snapshot, query)
    lines = [summary(found, d.limits.max_snapshot_records) for found in lists]
    if all(found.refusal for found in lists):
        raise ScorestreamError("; ".join(lines))
    print_rows(*table_of(lists, d.indicators[indicator].kind == "formula", form == Format.table), form)
    note(*lines, *remarks)
