"""`scorestream init`."""

import shlex
import sys
from typing import Annotated

import typer

from scorestream.cli.options import current_settings
from scorestream.errors import UsageError


def command(
    file: Annotated[str | None, typer.Argument(help="A sample export or dump; - is standard input.")] = None,
    topic: Annotated[str | None, typer.Option(metavar="NAME", help="Take the sample from this topic.")] = None,
    pack: Annotated[str | None, typer.Option(metavar="NAME", help="Ready-made ones: servicenow-incident.")] = None,
    encoding: Annotated[str, typer.Option(metavar="NAME", help="Of a CSV file, such as windows-1252.")] = "utf-8",
) -> None:
    """Write starting definitions, guessed from a sample, from a pack, or else a small example."""
    from scorestream.features.servicenow_import.pack import pack_text
    from scorestream.features.starter.sample import defaults_warning, sample_file, sample_topic
    from scorestream.features.starter.writing import definitions_for, example, refuse_existing, write_new
    from scorestream.logs import printable

    if file and topic:
        raise UsageError("give a file or --topic, not both")
    if pack is not None and (file or topic):
        raise UsageError("a pack is ready-made, so it takes no file or --topic")
    settings = current_settings()
    refuse_existing(settings.config)
    sample = None
    if file:
        sample = sample_file(file, encoding)
        text, step = definitions_for(sample, encoding), f"collect {shlex.quote(file)}"
    elif topic:
        sample = sample_topic(settings, topic)
        text, step = definitions_for(sample), "run"
    else:
        text, step = example() if pack is None else pack_text(pack), "collect FILE"
    write_new(settings.config, text)
    if sample and sample.defaulted:
        print(f"warning: {defaults_warning(sample.origin, sample.defaulted)}", file=sys.stderr)
    print(printable(f"Wrote {settings.config}. Look it over, then run: scorestream {step}"), file=sys.stderr)
