"""`scorestream import`."""

from pathlib import Path
from typing import Annotated

import typer

from scorestream.cli.options import current_settings
from scorestream.errors import ScorestreamError


def command(
    path: Annotated[Path, typer.Argument(help="A source-control folder, an XML file or an update set.")],
) -> None:
    """Write definitions from ServiceNow's exported ones, and list what could not be carried over."""
    from scorestream.cli.output import note
    from scorestream.features.servicenow_import.importing import import_definitions
    from scorestream.features.starter.saving import refuse_existing, write_new

    config = current_settings().config
    refuse_existing(config)
    imported = import_definitions(path)
    if imported.counts:
        write_new(config, imported.text)
    for line in imported.account:
        print(line)
    if not imported.counts:
        raise ScorestreamError(f"nothing in {path} could be carried over, so {config} is not written")
    counts = (f"{n} {section.removesuffix('s') if n == 1 else section}" for section, n in imported.counts.items())
    note(f"Wrote {config}: {', '.join(counts)}. Look it over, then run: scorestream collect FILE")
