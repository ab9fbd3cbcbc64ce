"""`scorestream topics`."""

from enum import StrEnum
from typing import Annotated

import typer

from scorestream.cli.options import current_settings
from scorestream.cli.output import note
from scorestream.cluster_names import DEFAULT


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
    cluster: Annotated[str, typer.Option(metavar="NAME", help="The cluster whose operators to ask.")] = DEFAULT,
) -> None:
    """Print the topics and ACLs to ask for.

    Reads the definitions and the settings, and does not connect. `check --connect` tries them.
    """
    from scorestream.connectors.kafka import access
    from scorestream.connectors.kafka.clusters import settings_on
    from scorestream.connectors.kafka.topics import unused_features
    from scorestream.logs import printable
    from scorestream.model.definitions.load import load
    from scorestream.model.definitions.model import topics_by_cluster

    settings = settings_on(current_settings(), cluster)
    topics = topics_by_cluster(definitions := load(settings.config))
    acls = access.needed_acls(settings, topics.get(cluster, ()), unused_features(definitions))
    for other in sorted(topics.keys() - {cluster, DEFAULT}):
        note(f"Tables also read cluster '{other}': see 'scorestream topics --cluster {other}'")
    match form:
        case TopicsFormat.TEXT:
            print(printable(access.as_text(settings, acls)))
        case TopicsFormat.JSON:
            print(access.as_json(settings, acls))
        case TopicsFormat.SHELL:
            print(printable(access.as_shell(settings, acls, principal)))
