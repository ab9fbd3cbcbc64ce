"""`scorestream forecast`."""

from typing import Annotated

import typer

from scorestream.cli.options import current_settings
from scorestream.cli.output import Format, FormatOption, note, print_rows


def command(
    indicator: str,
    periods: Annotated[int | None, typer.Option(help="How many to forecast (default: a season).")] = None,
    element: Annotated[
        list[str] | None, typer.Option(metavar="BREAKDOWN=VALUE", help="Only this element, by its value or label.")
    ] = None,
    last: Annotated[str | None, typer.Option("--to", metavar="DATE", help="Use no score after this period.")] = None,
    series: Annotated[str | None, typer.Option(metavar="NAME", help="Such as 'By week SUM'.")] = None,
    domain: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Only this domain and those below.")] = None,
    children: Annotated[bool, typer.Option("--children", help="An element includes those below it.")] = False,
    method: Annotated[str | None, typer.Option(metavar="NAME", help="Default: the least hold-out error.")] = None,
    basis: Annotated[int | None, typer.Option(help="Use only this many periods' scores (default: 365).")] = None,
    form: FormatOption = Format.table,
) -> None:
    """Forecast an indicator's scores, with a 95% interval."""
    from scorestream.cli.reading import opened
    from scorestream.features.targets.forecasts import COLUMNS, beside_targets, forecast
    from scorestream.query.notes import notes
    from scorestream.query.parsing import parse_query

    with opened(current_settings()) as reader, reader.snapshot() as snapshot:
        query = parse_query(
            snapshot,
            indicator,
            elements=element or (),
            last=last,
            series=series,
            domain=domain or (),
            children=children,
        )
        found = forecast(snapshot, query, periods, method, basis)
        print_rows(COLUMNS, beside_targets(snapshot, query, found), form)
        remarks = notes(snapshot, indicator, in_full=True)
    errors = ", ".join(f"{name} {error:,.4g}" for name, error in found.errors.items())
    note(
        f"By the method '{found.method}', from {len(found.basis):,} periods. Mean hold-out errors: {errors}.", *remarks
    )
