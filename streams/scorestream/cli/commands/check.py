"""`scorestream check`."""

import sys
from contextlib import closing
from typing import TYPE_CHECKING, Annotated

import typer

from scorestream.cli.options import current_settings
from scorestream.cluster_names import DEFAULT
from scorestream.errors import ScorestreamError

if TYPE_CHECKING:
    from scorestream.model.definitions.model import Definitions
    from scorestream.settings import Settings


def command(
    connect: Annotated[bool, typer.Option("--connect", help="Also try the topics and permissions on Kafka.")] = False,
    diff: Annotated[bool, typer.Option("--diff", help="Also say what they would rebuild in the store.")] = False,
) -> None:
    """Check the definitions, and report every problem with its file and line."""
    from scorestream.model.definitions.load import load_with_warnings

    settings = current_settings()
    loaded = load_with_warnings(settings.config)
    for warning in loaded.warnings:
        print(f"warning: {warning}", file=sys.stderr)
    counts = (
        f"{len(entries)} {section.removesuffix('s') if len(entries) == 1 else section}"
        for section, entries in loaded.definitions
        if isinstance(entries, dict) and entries
    )
    print(f"{settings.config} is valid: {', '.join(counts) or 'it defines nothing yet'}")
    if diff:
        _print_diff(settings.store_url, loaded.definitions)
    if connect and not _connect(settings, loaded.definitions):
        raise typer.Exit(1)


def _connect(settings: "Settings", definitions: "Definitions") -> bool:
    """Whether all is well on every cluster. A named one that fails does not keep the others from being tried."""
    from scorestream.connectors.kafka.access import try_access
    from scorestream.connectors.kafka.clusters import Admins, check_distinct, settings_on
    from scorestream.connectors.kafka.topics import unused_features
    from scorestream.features.starter.defaults import topic_warnings
    from scorestream.model.definitions.model import topics_by_cluster

    topics, is_well = topics_by_cluster(definitions), True
    for cluster in dict.fromkeys(topics if settings.read_only else [DEFAULT, *topics]):
        place = "" if cluster == DEFAULT else f"cluster {cluster}: "
        try:
            there = settings_on(settings, cluster)
            findings = try_access(there, topics.get(cluster, ()), unused_features(definitions))
        except ScorestreamError as error:
            if cluster == DEFAULT:
                raise
            print(f"{place}{error}")
            is_well = False
            continue
        for finding in findings:
            print(f"{place}{finding}")
        readable = {finding.acl.name for finding in findings if finding.acl.resource == "topic" and not finding.problem}
        for text in topic_warnings(there, definitions, readable):
            print(f"warning: {place}{text}", file=sys.stderr)
        is_well &= not any(finding.problem for finding in findings)
    if is_well and len(topics) > 1:
        with closing(Admins(settings)) as admins:
            check_distinct({cluster: admins[cluster].describe(names) for cluster, names in topics.items()})
    return is_well


def _print_diff(url: str, definitions: "Definitions") -> None:
    from scorestream.logs import printable
    from scorestream.pipeline.rebuild.decision import foresee
    from scorestream.storage.database import Store

    with Store(url, create=False) as store, store.read() as connection:
        print(*map(printable, foresee(connection, definitions)), sep="\n")
