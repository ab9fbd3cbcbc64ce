"""`scorestream check`."""

import sys
from typing import Annotated

import typer

from scorestream.cli.options import current_settings


def command(
    connect: Annotated[bool, typer.Option("--connect", help="Also try the topics and permissions on Kafka.")] = False,
) -> None:
    """Check the definitions, and report every problem with its file and line."""
    from scorestream.definitions.load import load_with_warnings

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
    if connect:
        from scorestream.kafka.access import try_access

        findings = try_access(
            settings, [topic for table in loaded.definitions.tables.values() for topic in table.topics]
        )
        for finding in findings:
            print(finding)
        if any(finding.problem for finding in findings):
            raise typer.Exit(1)
