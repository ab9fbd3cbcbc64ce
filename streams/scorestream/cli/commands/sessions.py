"""`scorestream sessions`."""

import typer

from scorestream.cli.options import current_settings
from scorestream.cli.output import Format, FormatOption, note, print_rows
from scorestream.clock import system_clock, utc
from scorestream.errors import UsageError
from scorestream.suggest import did_you_mean

command = typer.Typer(no_args_is_help=True, help="List and end the sessions of people who signed in by OpenID Connect.")


@command.command("list")
def list_sessions(form: FormatOption = Format.table) -> None:
    """Print who is signed in, and until when."""
    from scorestream.storage import sessions
    from scorestream.storage.database import Store

    with Store(current_settings().store_url, create=False) as store, store.read() as connection:
        found = sessions.every(connection, system_clock())
    rows = [(one.name, ", ".join(one.groups), utc(one.began_at), utc(one.ends_at)) for one in found]
    print_rows(["name", "groups", "began", "ends"], rows, form)


@command.command()
def end(name: str) -> None:
    """Sign a person out everywhere. They can sign in again while the provider gives them a group."""
    from scorestream.storage import sessions
    from scorestream.storage.database import Store

    with Store(current_settings().store_url, create=False) as store, store.write() as connection:
        if name not in (names := {one.name for one in sessions.every(connection, system_clock())}):
            raise UsageError(f"nobody named {name!r} is signed in{did_you_mean(name, names)}")
        sessions.end_all_of(connection, name)
    note(f"Signed {name!r} out")
