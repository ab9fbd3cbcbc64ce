from typing import Annotated

import typer

from scorestream.cli.options import current_settings


def command(
    live: Annotated[bool, typer.Option("--live", help="Then serve the pages under live traffic.")] = False,
    changes: Annotated[int, typer.Option(min=1000, metavar="N", help="How many changes the year has.")] = 200_000,
) -> None:
    """Score a generated year of service-desk changes on a local Kafka. It leaves nothing behind."""
    from scorestream.clock import system_clock
    from scorestream.local.demo.tour import tour

    settings = current_settings()
    tour(changes, system_clock, settings.http if live else None)
