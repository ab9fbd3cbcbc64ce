from collections import Counter

from scorestream.cli.file_options import FilesArgument, TableOption
from scorestream.cli.options import current_settings
from scorestream.cli.output import note
from scorestream.cli.progress import progress


def command(files: FilesArgument, table: TableOption = None) -> None:
    """Score files, with no broker. It adds to what the store holds."""
    from scorestream.clock import system_clock
    from scorestream.definitions.load import load
    from scorestream.files.tables import pick_table
    from scorestream.pipeline.collection import collect
    from scorestream.store.database import Store

    settings = current_settings()
    definitions = load(settings.config)
    chosen = [(path, pick_table(definitions, table, path)) for path in files]
    with Store(settings.store_url) as store:
        results = collect(store, definitions, chosen, system_clock, progress)
    for result in results:
        again = f", {result.repeated:,} collected before" if result.repeated else ""
        changes = f"{result.versions:,} change{'s' * (result.versions != 1)}"
        note(f"{result.name}: {changes} to {result.table}{again}, {len(result.rejected):,} rejected")
        examples = {letter.cause: letter for letter in reversed(result.rejected)}
        for cause, count in Counter(letter.cause for letter in result.rejected).most_common():
            note(f"  {count:,} rejected as '{cause}', first in line {examples[cause].offset}: {examples[cause].reason}")
        for warning in result.warnings:
            note(f"  warning: {warning}")
