from typing import TYPE_CHECKING, Annotated

import typer

from scorestream.cli.options import Children, Domains, Elements, Period, reading
from scorestream.cli.output import Format, FormatOption, note, print_rows
from scorestream.errors import ScorestreamError

if TYPE_CHECKING:
    from scorestream.query.records.why import Explanation

_COLUMNS = ("breakdown", "element", "before", "after", "contribution")


def command(
    indicator: str,
    period: Period,
    compare: Annotated[
        str | None, typer.Option(metavar="DATE", help="The other period; by default the one before.")
    ] = None,
    by: Annotated[list[str] | None, typer.Option(metavar="BREAKDOWN", help="Look only at this breakdown.")] = None,
    element: Elements = None,
    domain: Domains = None,
    children: Children = False,
    field: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Only this field, beside the key.")] = None,
    top: Annotated[int, typer.Option(min=1, help="The most elements, and records each way, to print.")] = 10,
    form: FormatOption = Format.table,
) -> None:
    """Explain why a score moved: the elements that contribute most, and the records that moved in and out."""
    from scorestream.query.notes import notes
    from scorestream.query.parsing import one_period, parse_period_query
    from scorestream.query.records.display import stated, summary, table_of
    from scorestream.query.records.lists import RecordPage
    from scorestream.query.records.why import why

    with reading() as snapshot:
        d = snapshot.definitions
        query = parse_period_query(
            snapshot, indicator, period, by=by or (), elements=element or (), domain=domain or (), children=children
        )
        other = max(0, query.window.start - 1) if compare is None else one_period(snapshot, indicator, compare)
        found = why(snapshot, query, other, top=top, page=RecordPage(limit=top, fields=field or ()))
        remarks = notes(snapshot, indicator, in_full=True)
    for score in (found.before, found.after):
        if score.is_withheld:
            raise ScorestreamError(f"{indicator} is withheld for {score.name}: {score.reason}")

    formula = d.indicators[indicator].kind == "formula"
    rows = [
        (one.breakdown, one.element.label if form == Format.table else one.element.cell, *one[2:])
        for one in found.contributions
    ]
    if form == Format.json:
        _print_json(found, [dict(zip(_COLUMNS, row, strict=True)) for row in rows], remarks)
    else:
        print_rows(_COLUMNS, rows, form)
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


def _print_json(found: "Explanation", contributions: list[dict[str, object]], notes: list[str]) -> None:
    import orjson

    before, after = (
        {"period": score.name, "value": score.value, "status": score.status, "reason": score.reason}
        for score in (found.before, found.after)
    )
    records = [
        {"indicator": moved.query.indicator, **moved.counts, "refusal": moved.refusal, "rows": moved.rows.to_dicts()}
        for moved in found.records
    ]
    document: dict[str, object] = {"before": before, "after": after, "change": found.change, "additive": found.additive}
    document |= {"contributions": contributions, "skipped": found.skipped, "records": records, "notes": notes}
    print(orjson.dumps(document, option=orjson.OPT_INDENT_2).decode())
