import sys
from typing import Annotated

import typer

from scorestream.cli.options import current_settings
from scorestream.cli.progress import progress


def command(
    files: Annotated[list[str], typer.Argument(metavar="FILE...", help="Exports or dumps; - is standard input.")],
    table: Annotated[str | None, typer.Option(metavar="NAME", help="The files' table, if there are several.")] = None,
) -> None:
    """Send the records of files to their table's first topic."""
    from scorestream.definitions.load import load
    from scorestream.files.opening import name_of
    from scorestream.files.sending import send_file, topic_of
    from scorestream.files.tables import pick_table
    from scorestream.logs import printable

    settings = current_settings()
    definitions = load(settings.config)
    for path, name in [(path, pick_table(definitions, table, path)) for path in files]:
        with progress(name_of(path)) as on_progress:
            count = send_file(settings, definitions, name, path, on_progress=on_progress)
        sent = f"{count:,} record{'s' * (count != 1)}"
        print(printable(f"Sent {sent} from {name_of(path)} to {topic_of(definitions, name)}"), file=sys.stderr)
