from pathlib import Path
from typing import Annotated

import typer

from scorestream.cli.options import reading
from scorestream.cli.output import note


def command(
    folder: Annotated[Path, typer.Argument(help="It is made if need be. An earlier export there is replaced.")],
    new: Annotated[bool, typer.Option("--new", help="Add only what has changed since the last export there.")] = False,
    scores: Annotated[bool, typer.Option("--scores", help="The scores. By default, those and all tables.")] = False,
    table: Annotated[list[str] | None, typer.Option(metavar="NAME", help="This table's history.")] = None,
) -> None:
    """Write the scores and each table's history as Parquet files."""
    from scorestream.features.export.exporting import export

    with reading() as snapshot:
        note(*export(snapshot, folder, new=new, scores=scores, tables=table or ()))
