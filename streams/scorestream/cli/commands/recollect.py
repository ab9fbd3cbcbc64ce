from contextlib import ExitStack
from typing import TYPE_CHECKING, Annotated

import typer

from scorestream.cli.options import current_settings
from scorestream.cli.output import note, progress
from scorestream.errors import ScorestreamError, UsageError
from scorestream.progress import OnProgress

if TYPE_CHECKING:
    from scorestream.runtime.operations.status import Rebuild
    from scorestream.storage.database import Store


def command(
    table: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Only this table.")] = None,
    since: Annotated[str | None, typer.Option(metavar="TIME", help="Replay only messages from then on.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only report which scores would change.")] = False,
    wait: Annotated[bool, typer.Option(help="With --no-wait, leave the work to running workers.")] = True,
    cancel: Annotated[bool, typer.Option("--cancel", help="Drop the recollection that is under way.")] = False,
) -> None:
    """Read the topics and the archive again, swap the result in, and report which scores changed."""
    from scorestream.clock import system_clock
    from scorestream.model.definitions.load import load
    from scorestream.query.period_names import named_instant
    from scorestream.runtime.operations import recollect
    from scorestream.storage.database import Store

    settings = current_settings()
    if cancel and (table or since or dry_run):
        raise UsageError("--cancel takes no other option")
    with Store(settings.store_url, create=False) as store:
        if cancel:
            recollect.cancel(store, system_clock)
            note("The recollection is cancelled; the served scores stay")
            return
        definitions = load(settings.config)
        start = None if since is None else named_instant(since, definitions.timezone)
        if not (replay := since is not None or not (away := recollect.why_no_replay(store, settings, definitions))):
            note(f"Recollecting from the archive alone: {away}")
        job = recollect.begin(store, definitions, system_clock, table or (), start, dry_run, replay)
        note(f"Recollecting as job {job}")
        if wait:
            with _Phases() as phases:
                recollect.finish(store, settings, system_clock, job, phases.show)
            report(store, job)


class _Phases(ExitStack):
    """A line and a progress bar for each phase."""

    _bar: tuple[str, OnProgress] | None = None

    def show(self, state: "Rebuild") -> None:
        if self._bar is None or self._bar[0] != state.phase:
            self.close()
            work = _work_of(state)
            for verb, names in work.items():
                note(f"{verb} {', '.join(names)}")
            self._bar = state.phase, self.enter_context(progress(next(iter(work), state.phase.capitalize())))
        self._bar[1](state.done, state.total)


def _work_of(state: "Rebuild") -> dict[str, list[str]]:
    """What is being done, and to which sources or tables."""
    renewed = [table for table in state.tables if table not in state.replayed]
    work = (
        {"Scoring": state.sources} if state.phase == "scoring" else {"Replaying": state.replayed, "Renewing": renewed}
    )
    return {verb: names for verb, names in work.items() if names}


def report(store: "Store", number: int) -> None:
    from scorestream.clock import system_clock
    from scorestream.logs import printable
    from scorestream.pipeline.rebuild.job import report_in
    from scorestream.query.snapshot import Reader
    from scorestream.runtime.jobs.history import show_job

    with Reader(store, system_clock).snapshot() as snapshot:
        job, lines = show_job(snapshot, number)
    if job.state == "stopped":
        raise ScorestreamError(f"job {number} is stopped: {[line.text for line in lines if line.level == 'error'][-1]}")
    for line in report_in(lines):
        if line.level == "info":
            print(printable(line.text))
        else:
            note(f"{line.level}: {line.text}")
