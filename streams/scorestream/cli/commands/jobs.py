from operator import attrgetter
from typing import Annotated

import typer

from scorestream.cli.options import current_settings, store_reader
from scorestream.cli.output import Format, FormatOption, note, print_rows
from scorestream.clock import utc

command = typer.Typer(help="List jobs, show their logs, and run them.", rich_markup_mode=None)

_FIGURES = ("seconds", "inserts", "updates", "deletes", "errors", "warnings")


@command.callback(invoke_without_command=True)
def _default(context: typer.Context, form: FormatOption = Format.table) -> None:
    if context.invoked_subcommand is None:
        list_(form=form)


@command.command("list")
def list_(
    kind: Annotated[str | None, typer.Option(help="period, collection, recollection, scheduled or on demand.")] = None,
    limit: Annotated[int, typer.Option(min=1, help="How many.")] = 20,
    form: FormatOption = Format.table,
) -> None:
    """List the latest jobs."""
    from scorestream.runtime.jobs.history import list_jobs

    with store_reader() as reader, reader.snapshot() as snapshot:
        found = list_jobs(snapshot, limit, kind)
    number = str if form == Format.table else int  # an id takes no thousands separator
    figures = attrgetter(*_FIGURES)
    rows = [(number(job.id), job.kind, job.name, job.state, utc(job.began_at), *figures(job)) for job in found]
    print_rows(["id", "kind", "name", "state", "began", *_FIGURES], rows, form)


@command.command()
def show(job: int, form: FormatOption = Format.table) -> None:
    """Print a job's log."""
    from scorestream.logs import printable
    from scorestream.runtime.jobs.history import show_job

    with store_reader() as reader, reader.snapshot() as snapshot:
        found, lines = show_job(snapshot, job)
    if form == Format.table:
        print(printable(f"Job {found.id}, {found.kind} {found.name}: {found.state}"))
    print_rows(["time", "level", "message"], [(utc(line.at), line.level, line.text) for line in lines], form)


@command.command()
def differences(job: int, form: FormatOption = Format.table) -> None:
    """Print every score that a recollection changed, or as a dry run would change."""
    from scorestream.runtime.jobs.history import job_differences
    from scorestream.storage.differences import COLUMNS

    with store_reader() as reader, reader.snapshot() as snapshot:
        found = job_differences(snapshot, job)
    print_rows(COLUMNS, found.rows, form)
    for line in found.notes:
        note(f"warning: {line}")


@command.command()
def run(name: str, form: FormatOption = Format.table) -> None:
    """Run a job of the definitions now, and print its log."""
    from scorestream.clock import system_clock
    from scorestream.model.definitions.load import load
    from scorestream.query.snapshot import Reader
    from scorestream.runtime.jobs.running import run_job
    from scorestream.storage.database import Store
    from scorestream.suggest import known

    settings = current_settings()
    defined = load(settings.config).jobs
    with Store(settings.store_url, create=False) as store:
        number = run_job(Reader(store, system_clock), name, defined[known("job", name, defined)])
    show(number, form)
