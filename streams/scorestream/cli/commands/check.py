"""`scorestream check`."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from scorestream.cli.options import current_settings

if TYPE_CHECKING:
    from scorestream.model.definitions.model import Definitions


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
    if connect:
        from scorestream.connectors.kafka.access import try_access
        from scorestream.features.starter.defaults import topic_warnings

        findings = try_access(
            settings, [topic for table in loaded.definitions.tables.values() for topic in table.topics]
        )
        for finding in findings:
            print(finding)
        readable = {finding.acl.name for finding in findings if finding.acl.resource == "topic" and not finding.problem}
        for text in topic_warnings(settings, loaded.definitions, readable):
            print(f"warning: {text}", file=sys.stderr)
        if any(finding.problem for finding in findings):
            raise typer.Exit(1)


def _print_diff(url: str, definitions: "Definitions") -> None:
    from scorestream.logs import printable
    from scorestream.pipeline.rebuild.decision import foresee
    from scorestream.storage.database import Store

    with Store(url, create=False) as store, store.read() as connection:
        print(*map(printable, foresee(connection, definitions)), sep="\n")
