from collections import Counter
from typing import TYPE_CHECKING, Annotated

import typer

from scorestream.cli.options import FilesArgument, Revert, TableOption, current_settings
from scorestream.cli.output import note, progress

if TYPE_CHECKING:
    from scorestream.runtime.operations.file_intake import LoadResult


def command(
    files: FilesArgument,
    table: TableOption = None,
    strict: Annotated[bool, typer.Option("--strict", help="Fail on any rejected row, bad value or warning.")] = False,
    revert: Revert = False,
    snapshot: Annotated[
        str | None,
        typer.Option(
            metavar="TIME", help="The files are the whole table at that time, or 'now': what they lack is deleted then."
        ),
    ] = None,
) -> None:
    """Score files, with no broker. It adds to what the store holds, and fails if most of a file is rejected."""
    from scorestream.clock import system_clock
    from scorestream.connectors.files.reader import pick_tables
    from scorestream.model.definitions.load import load
    from scorestream.pipeline.rebuild.reverting import unless_replaced
    from scorestream.query.period_names import named_instant
    from scorestream.runtime.operations.load import LoadFailed, load_files
    from scorestream.storage.database import Store

    settings = current_settings()
    definitions = load(settings.config)
    with Store(settings.store_url) as store:
        definitions = definitions if revert else unless_replaced(store, definitions)
        at = (
            None
            if snapshot is None
            else system_clock()
            if snapshot == "now"
            else named_instant(snapshot, definitions.timezone)
        )
        chosen = [(path, name) for path in files for name in pick_tables(definitions, table, path)]
        try:
            _report(
                load_files(
                    store, definitions, chosen, system_clock, progress, strict=strict, snapshot_at=at, revert=revert
                )
            )
        except LoadFailed as failure:
            _report(failure.results)
            raise


def _report(results: list["LoadResult"]) -> None:
    for result in results:
        again = f", {result.repeated:,} collected before" if result.repeated else ""
        changes = f"{result.versions:,} change{'s' * (result.versions != 1)}"
        counted = sum(letter.counted for letter in result.rejected)
        bad = f", {counted:,} with a bad value" if counted else ""
        note(f"{result.name}: {changes} to {result.table}{again}, {len(result.rejected) - counted:,} rejected{bad}")
        if result.implied:
            note(f"  {result.implied:,} deleted or brought back, as the snapshot has it")
        examples = {(letter.counted, letter.cause): letter for letter in reversed(result.rejected)}
        for kind, count in Counter((letter.counted, letter.cause) for letter in result.rejected).most_common():
            first = examples[kind]
            fate = "counted with a value unknown," if first.counted else "rejected"
            note(f"  {count:,} {fate} as '{first.cause}', first in line {first.offset}: {first.reason}")
        note(*(f"  warning: {warning}" for warning in result.warnings))
