"""`scorestream open`."""

from pathlib import Path
from typing import TYPE_CHECKING

from scorestream.cli.options import FilesArgument, TableOption, current_settings
from scorestream.cli.output import note
from scorestream.errors import UsageError
from scorestream.features.starter.options import DateOrderOption, EncodingOption

if TYPE_CHECKING:
    from scorestream.settings import Settings


def command(
    files: FilesArgument,
    table: TableOption = None,
    encoding: EncodingOption = "utf-8",
    date_order: DateOrderOption = None,
) -> None:
    """From files to charts in one step: init, unless there are definitions already, then collect and serve."""
    from scorestream.cli.commands.collect import command as collect
    from scorestream.clock import system_clock
    from scorestream.features.starter.first_case import cases_text
    from scorestream.features.starter.guessing import collections, guess, remarks, save
    from scorestream.features.starter.sampling import sample_files
    from scorestream.features.starter.writing import definitions_text
    from scorestream.web.server import serve

    settings, drafts = current_settings(), []
    if settings.config.exists():
        if encoding != "utf-8" or date_order:
            raise UsageError(f"{settings.config} exists, so set encoding and date_order on its table instead")
        note(f"Using {settings.config}. For files of another kind, name new definitions with --config.")
        loads = {table: files}
    else:
        _refuse_guessing(settings, files, table)
        drafts = guess(sample_files(files, encoding), system_clock(), date_order and date_order.value)
        if unsure := next((draft for draft in drafts if not draft.typing.is_order_sure), None):
            # Nobody looks over the definitions before the charts, and a wrong order would move every score.
            likeliest = unsure.typing.settings["date_order"]
            raise UsageError(
                f"the dates in {unsure.sample.origin} fit more than one order of day, month and year; "
                f"give --date-order dmy, mdy or ymd ({likeliest} looks likeliest)"
            )
        note(save(settings.config, definitions_text(drafts, encoding), cases_text(drafts)))
        loads = collections(drafts)
    try:
        for name, paths in loads.items():
            collect(paths, name)
    finally:
        note(*remarks(drafts))
    serve(settings, system_clock, lambda address: print(f"Your charts are at {address} (Ctrl-C stops)", flush=True))


def _refuse_guessing(settings: "Settings", files: list[str], table: str | None) -> None:
    from scorestream.storage import generations
    from scorestream.storage.database import Store

    if table:
        raise UsageError(f"--table names a table of {settings.config}, which does not exist yet")
    if any(path == "-" or Path(path).is_fifo() for path in files):
        raise UsageError("a pipe can be read only once, and guessing reads it first; save it as a file")
    if settings.store or settings.config.with_suffix(".db").exists():
        with Store(settings.store_url) as store, store.read() as connection:
            if generations.active(connection):
                raise UsageError(
                    f"the store {store.place} has scores by other definitions, which a guess would replace; "
                    "name those with --config, or start afresh with another store"
                )
