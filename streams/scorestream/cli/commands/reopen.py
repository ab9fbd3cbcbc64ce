from typing import Annotated

import typer

from scorestream.cli.options import actor, store_reader
from scorestream.cli.output import note


def command(
    first: Annotated[str, typer.Option("--from", metavar="DATE", help="The first day, month or year to reopen.")],
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why, for the log.")],
) -> None:
    """Reopen the closed periods from a date on, so that they take up what has changed since."""
    from scorestream.pipeline.materialize.closing import reopen

    with store_reader() as reader:
        note(*reopen(reader, first, actor(), reason))
