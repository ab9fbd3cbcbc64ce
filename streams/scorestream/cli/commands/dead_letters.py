import sys
from typing import Annotated

import typer

from scorestream.cli.options import current_settings, store_reader
from scorestream.cli.output import Format, FormatOption, note, print_rows
from scorestream.clock import utc

command = typer.Typer(
    help="List, group, show, retry and dismiss the messages that could not be read.", rich_markup_mode=None
)

Table = Annotated[str | None, typer.Option(metavar="NAME", help="Only this table's.")]
Cause = Annotated[str | None, typer.Option(metavar="TEXT", help="Only those with this cause.")]
Dismissed = Annotated[bool, typer.Option("--dismissed", help="Those that were dismissed, in place of the others.")]
Ids = Annotated[list[str] | None, typer.Argument(metavar="[ID]...")]


@command.callback(invoke_without_command=True)
def _default(context: typer.Context, form: FormatOption = Format.table) -> None:
    if context.invoked_subcommand is None:
        list_(form=form)


@command.command("list")
def list_(
    table: Table = None,
    cause: Cause = None,
    limit: Annotated[int, typer.Option(min=1, help="How many.")] = 50,
    dismissed: Dismissed = False,
    form: FormatOption = Format.table,
) -> None:
    """List the latest dead letters. A counted one is in the scores, with one of its values unknown."""
    from scorestream.runtime.operations.letters import list_letters

    with store_reader() as reader, reader.snapshot() as snapshot:
        found = list_letters(snapshot, table, cause, limit + 1, dismissed=dismissed)
    print_rows(
        ["id", "table", "origin", "partition", "offset", "rejected", "cause", "reason", "counted"],
        [
            (x.id, x.table, x.origin, x.partition, x.offset, utc(x.rejected_at), x.cause, x.reason, x.counted)
            for x in found[:limit]
        ],
        form,
    )
    if len(found) > limit:
        note("There are more: raise --limit, or count them with 'scorestream dead-letters group'")


@command.command()
def group(table: Table = None, dismissed: Dismissed = False, form: FormatOption = Format.table) -> None:
    """Count dead letters by table and cause."""
    from scorestream.runtime.operations.letters import group_letters

    with store_reader() as reader, reader.snapshot() as snapshot:
        found = group_letters(snapshot, table, dismissed)
    rows = [(one.table, one.cause, one.count, utc(one.first_at), utc(one.last_at), one.example) for one in found]
    print_rows(["table", "cause", "count", "first", "last", "example"], rows, form)


@command.command()
def show(letter: Annotated[str, typer.Argument(metavar="ID")], table: Table = None) -> None:
    """Print a dead letter's original bytes; escaped, if to a terminal."""
    from scorestream.logs import printable
    from scorestream.runtime.operations.letters import show_letter

    with store_reader() as reader, reader.snapshot() as snapshot:
        found, original = show_letter(snapshot, letter, table)
    note(f"{found.origin}, offset {found.offset}, key {original.key!r}, headers {original.headers}: {found.reason}")
    if sys.stdout.isatty():
        print(printable((original.value or b"").decode(errors="backslashreplace")))
    else:
        sys.stdout.buffer.write(original.value or b"")


@command.command()
def retry(letters: Ids = None, table: Table = None, cause: Cause = None, dismissed: Dismissed = False) -> None:
    """Read dead letters again, and score those that can now be read. Edited definitions are applied first."""
    from scorestream.clock import system_clock
    from scorestream.model.definitions.load import load
    from scorestream.runtime.operations import recollect
    from scorestream.runtime.operations.letters import retry
    from scorestream.storage import dead_letters
    from scorestream.storage.database import Store

    settings = current_settings()
    with Store(settings.store_url, create=False) as store:

        def held() -> int:
            with store.read() as connection:
                return sum(one.count for one in dead_letters.groups(connection, table_name=table, cause=cause))

        before = held()
        if settings.config.exists() and (job := recollect.apply_edits(store, load(settings.config), system_clock)):
            note(f"Applying the edited definitions first, as job {job}; that may read some of the letters")
            recollect.finish(store, settings, system_clock, job)
        rebuilt = max(0, before - held())
        result = retry(store, system_clock, table, cause, letters or (), dismissed)
    note(f"{rebuilt + result.taken:,} read and scored, {result.left:,} still rejected")


@command.command()
def dismiss(
    letters: Ids = None,
    table: Table = None,
    cause: Cause = None,
    every: Annotated[bool, typer.Option("--all", help="Every dead letter.")] = False,
) -> None:
    """Do without some dead letters, so that scores no longer carry a note on them. Their bytes are kept."""
    from scorestream.runtime.operations.letters import dismiss

    with store_reader() as reader:
        count = dismiss(reader, table, cause, letters or (), every)
    note(f"{count:,} dismissed; 'scorestream dead-letters list --dismissed' still has them")
