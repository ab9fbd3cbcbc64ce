"""What the commands that read records from files take."""

from typing import Annotated

import typer

FilesArgument = Annotated[list[str], typer.Argument(metavar="FILE...", help="Exports or dumps; - is standard input.")]
TableOption = Annotated[str | None, typer.Option(metavar="NAME", help="The files' table, if there are several.")]
