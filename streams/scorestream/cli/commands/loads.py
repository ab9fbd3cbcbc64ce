"""`scorestream loads`."""

from typing import Annotated

import typer

from scorestream.cli.options import current_settings
from scorestream.cli.output import Format, FormatOption, note, print_rows
from scorestream.clock import system_clock, utc

command = typer.Typer(help="List the files that were collected, and take one back.")

LoadArgument = Annotated[int, typer.Argument(metavar="ID", help="As 'scorestream loads' lists it.")]


@command.callback(invoke_without_command=True)
def list_loads(context: typer.Context, form: FormatOption = Format.table) -> None:
    if context.invoked_subcommand:
        return
    from scorestream.storage import loads
    from scorestream.storage.database import Store

    with Store(current_settings().store_url, create=False) as store, store.read() as connection:
        every = loads.every(connection)
    rows = [
        (
            *(load.id, load.table, load.name, utc(load.loaded_at)),
            None if load.snapshot_at is None else utc(load.snapshot_at),
            load.rows,
            "undone" if load.undone_at else "complete" if load.complete else "partial",
        )
        for load in every
    ]
    print_rows(("id", "table", "file", "loaded_at", "snapshot_at", "rows", "state"), rows, form)


@command.command()
def undo(load: LoadArgument) -> None:
    """Make the scores what they would be had the file never been collected."""
    _set_undone(load, True)


@command.command()
def redo(load: LoadArgument) -> None:
    """Restore a load that was undone. It needs no file."""
    _set_undone(load, False)


def _set_undone(number: int, undone: bool) -> None:
    from scorestream.cli.commands.recollect import report
    from scorestream.runtime.operations.undo import set_undone
    from scorestream.storage.database import Store

    with Store(current_settings().store_url, create=False) as store:
        load, job = set_undone(store, system_clock, number, undone)
        done = f"is undone; 'scorestream loads redo {number}' restores it" if undone else "counts again"
        note(f"Load {number}, {load.name} into {load.table}, {done}")
        if job:
            report(store, job)
