"""`scorestream init`."""

import shlex
from typing import Annotated

import typer

from scorestream.cli.options import current_settings
from scorestream.cli.output import note
from scorestream.errors import UsageError
from scorestream.features.starter.options import DateOrderOption, EncodingOption


def command(
    files: Annotated[
        list[str] | None, typer.Argument(metavar="[FILE]...", help="Exports or dumps; - is standard input.")
    ] = None,
    topic: Annotated[list[str] | None, typer.Option(metavar="NAME", help="A topic to sample; repeat for more.")] = None,
    pack: Annotated[str | None, typer.Option(metavar="NAME", help="Ready-made ones: servicenow-incident.")] = None,
    encoding: EncodingOption = "utf-8",
    date_order: DateOrderOption = None,
) -> None:
    """Write starting definitions and a first test: guessed from samples, from a pack, or else a small example."""
    from importlib.resources import files as resources

    from scorestream.clock import system_clock
    from scorestream.features.servicenow_import.pack import pack_text
    from scorestream.features.starter.first_case import cases_text
    from scorestream.features.starter.guessing import collections, guess, remarks, save
    from scorestream.features.starter.sampling import sample_files, sample_topic
    from scorestream.features.starter.saving import refuse_existing
    from scorestream.features.starter.writing import definitions_text

    if pack is not None and (files or topic):
        raise UsageError("a pack is ready-made, so it takes no file or --topic")
    settings = current_settings()
    refuse_existing(settings.config)
    samples = [
        *sample_files(files or (), encoding),
        *(sample_topic(settings, name) for name in dict.fromkeys(topic or ())),
    ]
    drafts = guess(samples, system_clock(), date_order and date_order.value)
    if drafts:
        definitions, cases = definitions_text(drafts, encoding), cases_text(drafts)
    elif pack is not None:
        definitions, cases = pack_text(pack), pack_text(pack, ".tests.yaml")
    else:
        definitions, cases = (
            resources(__package__).joinpath(f"example{end}").read_text("utf-8") for end in (".yaml", ".tests.yaml")
        )
    wrote = save(settings.config, definitions, cases)
    steps = [
        shlex.join(["collect", *(["--table", name] if name else []), *paths])
        for name, paths in collections(drafts).items()
    ]
    then = " && ".join(f"scorestream {step}" for step in steps + ["run"] * bool(topic) or ["collect FILE"])
    note(*remarks(drafts), f"{wrote} Look over the definitions, then run: {then}")
