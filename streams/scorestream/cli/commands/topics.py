"""`scorestream topics`."""

from enum import StrEnum
from typing import Annotated

import typer

from scorestream.cli.options import current_settings


class TopicsFormat(StrEnum):
    TEXT = "text"
    JSON = "json"
    SHELL = "shell"


def command(
    form: Annotated[
        TopicsFormat,
        typer.Option("--format", help="json adds the message schemas; shell is a script for Kafka's tools."),
    ] = TopicsFormat.TEXT,
    principal: Annotated[
        str | None, typer.Option(metavar="User:NAME", help="Whom the script grants the ACLs (default: the SASL user).")
    ] = None,
) -> None:
    """Print the topics and ACLs to ask for.

    Reads the definitions and the settings, and does not connect. `check --connect` tries them.
    """
    from scorestream.connectors.kafka import access
    from scorestream.connectors.kafka.access import needed_acls
    from scorestream.logs import printable
    from scorestream.model.definitions.load import load

    settings = current_settings()
    acls = needed_acls(settings, [topic for table in load(settings.config).tables.values() for topic in table.topics])
    match form:
        case TopicsFormat.TEXT:
            print(printable(access.as_text(settings, acls)))
        case TopicsFormat.JSON:
            print(access.as_json(settings, acls))
        case TopicsFormat.SHELL:
            print(printable(access.as_shell(settings, acls, principal)))
