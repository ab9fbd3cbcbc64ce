from typing import Annotated

import typer

from scorestream.cli.options import Children, Current, Domains, Elements, Frequency, Period, Zone, reading
from scorestream.cli.output import Format, FormatOption, note, print_rows
from scorestream.errors import ScorestreamError


def command(
    indicator: str,
    period: Period = "now",
    by: Annotated[list[str] | None, typer.Option(metavar="BREAKDOWN", help="Count for each element.")] = None,
    element: Elements = None,
    domain: Domains = None,
    children: Children = False,
    frequency: Frequency = None,
    timezone: Zone = None,
    phrase: Annotated[list[str] | None, typer.Option(metavar="TEXT", help="Count this phrase too.")] = None,
    top: Annotated[int, typer.Option(min=0, help="The most words to print, for each element.")] = 50,
    current: Current = False,
    form: FormatOption = Format.table,
) -> None:
    """Count the words and phrases in the records behind a score."""
    from scorestream.query.notes import notes
    from scorestream.query.parsing import parse_period_query
    from scorestream.query.records.display import table_of_terms
    from scorestream.query.records.words import words
    from scorestream.query.variants import varied

    with reading() as served:
        snapshot = varied(served, indicator, frequency, timezone, current)
        query = parse_period_query(
            snapshot, indicator, period, by=by or (), elements=element or (), domain=domain or (), children=children
        )
        found = words(snapshot, query, top=top, phrases=phrase or ())
        remarks = notes(snapshot, indicator, in_full=True)
    if found.refusal:
        raise ScorestreamError(f"the words of {indicator} are withheld for {period}: {found.refusal}")
    print_rows(*table_of_terms(found.terms, query.by, labelled=form == Format.table), form)
    note(*remarks)
