import os
from functools import partial
from typing import Annotated

import typer

from scorestream.cli.options import Revert, current_settings
from scorestream.cli.output import progress
from scorestream.signals import on_signals


def command(
    until_caught_up: Annotated[
        bool, typer.Option("--until-caught-up", help="Exit once all that the topics hold is scored and published.")
    ] = False,
    roles: Annotated[str | None, typer.Option(metavar="LIST", help="Some of intake,scoring,upkeep.")] = None,
    read_only: Annotated[bool, typer.Option("--read-only", help="Write nothing to Kafka and join no group.")] = False,
    revert: Revert = False,
) -> None:
    """Run the pipeline: read the tables' topics, and keep scores current."""
    # Before the worker has its own handlers, and after, there is nothing to drain.
    with on_signals(partial(os._exit, 0)):
        from scorestream.clock import system_clock
        from scorestream.model.definitions.load import load
        from scorestream.runtime.run import run

        settings = current_settings(roles=roles, read_only=read_only or None)
        definitions = load(settings.config)
        if until_caught_up:
            with progress("Catching up") as on_progress:
                run(settings, definitions, system_clock, until_caught_up=True, revert=revert, on_progress=on_progress)
        else:
            from scorestream.web.server import serving

            with serving(settings, system_clock) as site:
                run(settings, definitions, system_clock, revert=revert, on_start=site.attach)
