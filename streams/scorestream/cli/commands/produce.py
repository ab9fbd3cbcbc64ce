from typing import Annotated

import typer

from scorestream.cli.options import FilesArgument, TableOption, current_settings
from scorestream.cli.output import note, progress
from scorestream.cluster_names import qualified


def command(
    files: FilesArgument,
    table: TableOption = None,
    cluster: Annotated[
        str | None, typer.Option(metavar="NAME", help="Where to send them (default: the table's first cluster).")
    ] = None,
) -> None:
    """Send the records of files to their table's first topic."""
    from scorestream.connectors.files.opening import name_of
    from scorestream.connectors.files.reader import pick_tables
    from scorestream.connectors.files.sending import send_file, topic_of
    from scorestream.model.definitions.load import load

    settings = current_settings()
    definitions = load(settings.config)
    chosen = [(path, name) for path in files for name in pick_tables(definitions, table, path)]
    for path, name in chosen:
        where = cluster or definitions.tables[name].clusters[0]
        with progress(name_of(path)) as on_progress:
            count = send_file(settings, definitions, name, path, cluster=where, on_progress=on_progress)
        sent = f"{count:,} record{'s' * (count != 1)}"
        note(f"Sent {sent} from {name_of(path)} to {qualified(topic_of(definitions, name), where)}")
