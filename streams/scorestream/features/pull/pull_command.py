from typing import Annotated

import typer

from scorestream.cli.options import Revert, current_settings
from scorestream.cli.output import note


def command(
    tables: Annotated[
        list[str] | None, typer.Argument(metavar="[TABLE]...", help="By default, all with 'pull'.")
    ] = None,
    follow: Annotated[bool, typer.Option("--follow", help="Then go on polling all tables until stopped.")] = False,
    compare: Annotated[bool, typer.Option("--compare", help="Compare every record now.")] = False,
    reload: Annotated[bool, typer.Option("--reload", help="Send every record again, with its history.")] = False,
    force: Annotated[
        bool, typer.Option("--force", help="Accept a new address, or that most records are gone.")
    ] = False,
    revert: Revert = False,
) -> None:
    """Fetch tables' changes from ServiceNow. They go to the tables' topics, or with no broker are scored at once."""
    import time

    from scorestream.clock import system_clock
    from scorestream.features.pull.foreground import pull_tables
    from scorestream.features.pull.polling import Wishes
    from scorestream.model.definitions.load import load

    settings = current_settings()
    wishes = Wishes(compare, reload, force)
    pull_tables(settings, load(settings.config), tables or (), wishes, system_clock, time.sleep, note, follow, revert)
