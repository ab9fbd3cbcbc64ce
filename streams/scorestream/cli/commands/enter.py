from typing import Annotated

import typer

from scorestream.cli.options import current_settings
from scorestream.cli.output import note
from scorestream.errors import UsageError


def command(
    indicator: str,
    period: Annotated[str | None, typer.Option(metavar="DATE", help="The score's period.")] = None,
    value: Annotated[str | None, typer.Option(metavar="NUMBER", help="The score; '' takes it away.")] = None,
    element: Annotated[list[str] | None, typer.Option(metavar="BREAKDOWN=VALUE", help="The score's element.")] = None,
    domain: Annotated[str, typer.Option(metavar="NAME", help="The score's domain.", show_default=False)] = "",
    file: Annotated[
        typer.FileBinaryRead | None,
        typer.Option("--file", metavar="CSV", help="Many scores, as 'scores --format csv' prints them; - for stdin."),
    ] = None,
) -> None:
    """Enter a manual indicator's scores, or import an automated one's old scores."""
    from scorestream.cli.reading import opened
    from scorestream.query.entering import MAX_BYTES, WrittenScore, csv_scores, enter
    from scorestream.query.parsing import element_words

    if file and period is None and value is None and not element and not domain:
        written = list(csv_scores(file.read(MAX_BYTES + 1), getattr(file, "name", "standard input")))
    elif not file and period is not None and value is not None:
        elements = dict(map(element_words, element or ()))
        if len(elements) < len(element or ()):
            raise UsageError("a score has one element of each breakdown")
        written = [WrittenScore(period, value, elements, domain)]
    else:
        raise UsageError("give --period and --value for one score, or --file alone for many")
    with opened(current_settings()) as reader:
        scores = enter(reader, indicator, written)
    empty = sum(score.value is None for score in scores)
    note(f"Scores of {indicator}: {len(scores) - empty:,} entered" + (f", {empty:,} cleared" if empty else ""))
