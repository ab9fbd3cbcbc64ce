"""`scorestream controls`."""

import getpass
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from scorestream.cli.options import current_settings
from scorestream.cli.output import Format, FormatOption, note, print_rows
from scorestream.clock import system_clock

if TYPE_CHECKING:
    from scorestream.features.controls.lists import Subject
    from scorestream.model.definitions.model import Definitions
    from scorestream.query.snapshot import Reader

command = typer.Typer(no_args_is_help=True, help="Run control indicators; see their results, issues and tasks.")

Outcome = StrEnum("Outcome", ["pass", "fail", "empty", "error"])
Verdict = StrEnum("Verdict", ["pass", "fail"])

Item = Annotated[str | None, typer.Option(metavar="NAME", help="Only this control or risk.")]
Template = Annotated[str | None, typer.Option(metavar="NAME", help="Only this template.")]
Run = Annotated[int | None, typer.Option(min=1, max=2**62, metavar="N", help="Only this run.")]
Limit = Annotated[
    int | None, typer.Option(min=1, max=2**62, metavar="N", help="At most N rows (default: 100 in a table, else all).")
]
Number = Annotated[int, typer.Argument(min=1, max=2**62, metavar="NUMBER")]
By = Annotated[str | None, typer.Option(metavar="NAME", help="Who did it (default: your login name).")]
Queue = Annotated[bool, typer.Option("--queue", help="Leave the work to the workers, and return at once.")]


@command.command("run")
def run_indicators(
    templates: Annotated[list[str] | None, typer.Option("--template", metavar="NAME", help="Only this one.")] = None,
    items: Annotated[list[str] | None, typer.Option("--item", metavar="NAME", help="Only this one.")] = None,
    due: Annotated[bool, typer.Option("--due", help="Only those that are due, as a scheduled run.")] = False,
    seed: Annotated[str | None, typer.Option(metavar="TEXT", help="For the samples (default: random).")] = None,
    queue: Queue = False,
    form: FormatOption = Format.table,
) -> None:
    """Run the indicators through all three stages. It needs no broker."""
    from scorestream.features.controls.planning import begin_run
    from scorestream.features.controls.queues import work_through
    from scorestream.features.controls.reminders import remind_next

    with _reader() as reader:
        begun = begin_run(
            reader,
            "schedule" if due else "demand",
            templates=templates or (),
            items=items or (),
            seed=seed,
            queued=queue,
        )
        _remark_if_edited(begun.definitions)
        if not queue:
            work_through(reader, begun.run.id, begun)
            while remind_next(reader.store, begun.definitions, reader.clock):
                pass
    _print("runs", form, id=begun.run.id)


@command.command("list")
def list_items(
    item: Item = None,
    indicators: Annotated[bool, typer.Option("--indicators", help="A row for each indicator.")] = False,
    status: Annotated[str | None, typer.Option(metavar="WORD", help="Only this status.")] = None,
    limit: Limit = None,
    form: FormatOption = Format.table,
) -> None:
    """Print the controls and risks, with their status."""
    _print("indicators" if indicators else "items", form, limit, item=item, status=status)


@command.command()
def runs(limit: Limit = None, form: FormatOption = Format.table) -> None:
    """Print the runs, latest first."""
    _print("runs", form, limit)


@command.command()
def results(
    item: Item = None,
    template: Template = None,
    run: Run = None,
    outcome: Annotated[Outcome | None, typer.Option(help="Only this outcome.")] = None,
    limit: Limit = None,
    form: FormatOption = Format.table,
) -> None:
    """Print the results, latest first."""
    _print("results", form, limit, item=item, template=template, run=run, outcome=outcome and outcome.value)


@command.command()
def issues(
    item: Item = None,
    every: Annotated[bool, typer.Option("--all", help="The closed ones too.")] = False,
    limit: Limit = None,
    form: FormatOption = Format.table,
) -> None:
    """Print the open issues."""
    _print("issues", form, limit, item=item, state=None if every else "open")


@command.command()
def tasks(
    item: Item = None,
    owner: Annotated[str | None, typer.Option(metavar="NAME", help="Only this owner's.")] = None,
    every: Annotated[bool, typer.Option("--all", help="The completed and cancelled ones too.")] = False,
    limit: Limit = None,
    form: FormatOption = Format.table,
) -> None:
    """Print the open tasks, the most urgent first."""
    _print("tasks", form, limit, item=item, owner=owner, state=None if every else "open")


@command.command()
def complete(
    task: Number,
    outcome: Annotated[Verdict | None, typer.Option(help="Needed unless the task has a target.")] = None,
    value: Annotated[float | None, typer.Option(metavar="NUMBER", help="Needed if the task has a target.")] = None,
    remark: Annotated[str | None, typer.Option("--note", metavar="TEXT", help="Kept with the result.")] = None,
    by: By = None,
    queue: Queue = False,
    form: FormatOption = Format.table,
) -> None:
    """Complete a task, and print the result that it makes."""
    from scorestream.features.controls.queues import work_through
    from scorestream.features.controls.tasks import complete_task

    with _reader() as reader:
        verdict, name = outcome and outcome.value, by or getpass.getuser()
        run = complete_task(reader, task, by=name, outcome=verdict, value=value, note=remark, queued=queue)
        if not queue:
            work_through(reader, run, earlier=False)
    _print("results", form, run=run)


@command.command()
def close(issue: Number, by: By = None, form: FormatOption = Format.table) -> None:
    """Close an issue."""
    from scorestream.features.controls.statuses import close_issue

    with _reader() as reader:
        close_issue(reader.store, issue, by or getpass.getuser(), reader.clock())
    _print("issues", form, id=issue)


@command.command()
def evidence(
    item: str,
    template: str,
    run: Run = None,
    verify: Annotated[bool, typer.Option("--verify", help="Draw the sample again, and fail if it differs.")] = False,
) -> None:
    """Print an indicator's latest evidence, as JSON."""
    import json

    from scorestream.features.controls.evidence import evidence_of

    with _reader() as reader:
        print(json.dumps(evidence_of(reader, item, template, run, verify=verify), indent=2))
    if verify:
        note("The kept versions give the same sample again.")


@contextmanager
def _reader() -> Iterator["Reader"]:
    from scorestream.query.snapshot import Reader
    from scorestream.storage.database import Store

    with Store(current_settings().store_url, create=False) as store:
        yield Reader(store, system_clock)


def _remark_if_edited(stored: "Definitions") -> None:
    from scorestream.model.definitions.load import DefinitionsError, load

    config = current_settings().config
    with suppress(DefinitionsError):  # a store can be used without the file
        if load(config).controls.model_dump() != stored.controls.model_dump():
            note(f"This run uses the store's controls; 'scorestream recollect' or 'run' takes up those in {config}.")


def _print(subject: "Subject", form: Format, limit: int | None = None, **equal: object) -> None:
    from scorestream.features.controls.lists import listed
    from scorestream.storage.database import Store

    with Store(current_settings().store_url, create=False) as store, store.read() as connection:
        columns, rows, total = listed(connection, subject, equal, limit or (100 if form == Format.table else None))
    print_rows(columns, rows, form)
    if not total:
        note(f"No {subject} match. They come from 'scorestream controls run' or a scheduled run.")
    elif len(rows) < total:
        note(f"These are the first {len(rows):,} of {total:,}; --limit shows more.")
