from typing import Annotated

import typer

from scorestream.cli.options import AsReported, Children, Current, Domains, Elements, Frequency, Period, Zone, reading
from scorestream.cli.output import Format, FormatOption, note, print_json, print_rows
from scorestream.errors import ScorestreamError


def command(
    indicator: str,
    period: Period,
    compare: Annotated[
        str | None, typer.Option(metavar="DATE", help="The other period, `usual` or `year`; by default the one before.")
    ] = None,
    by: Annotated[list[str] | None, typer.Option(metavar="BREAKDOWN", help="Look only at this breakdown.")] = None,
    element: Elements = None,
    domain: Domains = None,
    children: Children = False,
    frequency: Frequency = None,
    timezone: Zone = None,
    field: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Only this field, beside the key.")] = None,
    top: Annotated[int, typer.Option(min=1, help="The most elements, and records each way, to print.")] = 10,
    current: Current = False,
    as_reported: AsReported = None,
    form: FormatOption = Format.table,
) -> None:
    """Explain why a score moved: the elements that contribute most, and the records that moved in and out."""
    from scorestream.pipeline.materialize.reported import reported_at
    from scorestream.query.notes import notes
    from scorestream.query.parsing import parse_period_query
    from scorestream.query.records.display import score_document, stated, summary, table_of, table_of_contributions
    from scorestream.query.records.lists import RecordPage
    from scorestream.query.records.why import other_period, why
    from scorestream.query.variants import varied

    with reading() as served:
        served.shares_deltas = True
        snapshot = reported_at(varied(served, indicator, frequency, timezone, current), as_reported)
        d = snapshot.definitions
        query = parse_period_query(
            snapshot, indicator, period, by=by or (), elements=element or (), domain=domain or (), children=children
        )
        other = other_period(snapshot, query, compare)
        found = why(snapshot, query, other, top=top, page=RecordPage(limit=top, fields=field or ()))
        remarks = notes(snapshot, indicator, in_full=True)
    for score in (found.before, found.after):
        if score.is_withheld:
            raise ScorestreamError(f"{indicator} is withheld for {score.name}: {score.reason}")

    formula = d.indicators[indicator].kind == "formula"
    columns, rows = table_of_contributions(found, labelled=form == Format.table)
    if form == Format.json:
        records = [
            {"indicator": one.query.indicator, **one.counts, "refusal": one.refusal, "rows": one.rows.to_dicts()}
            for one in found.records
        ]
        print_json(
            {"before": score_document(found.before), "after": score_document(found.after), "change": found.change}
            | {"additive": found.additive, "contributions": [dict(zip(columns, row, strict=True)) for row in rows]}
            | {"skipped": found.skipped, "records": records, "notes": remarks}
        )
    else:
        print_rows(columns, rows, form)
    if form == Format.table and any(len(moved.rows) for moved in found.records):
        print()
        print_rows(*table_of(found.records, formula, as_text=True))
    if formula:
        note(f"{indicator}: from {stated(found.before)} to {stated(found.after)}")
    for moved in found.records:
        note(summary(moved, d.limits.max_snapshot_records))
    for breakdown, reason in found.skipped.items():
        note(f"'{breakdown}' is left out: {reason}")
    note(*remarks)
