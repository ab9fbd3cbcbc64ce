from typing import Annotated

import typer

from scorestream.cli.options import actor, store_reader
from scorestream.cli.output import note


def command(
    through: Annotated[str, typer.Option(metavar="DATE", help="The last day, month, quarter or year to close.")],
    reason: Annotated[
        str | None, typer.Option(metavar="TEXT", help="For the log, such as an invoice's number.")
    ] = None,
) -> None:
    """Close the periods that have ended by a date, so that their scores stay as they are."""
    from scorestream.pipeline.materialize.closing import close

    with store_reader() as reader:
        note(*close(reader, through, actor(), reason))
