"""`scorestream clean`."""

from typing import TYPE_CHECKING, Annotated

import typer

from scorestream.cli.options import current_settings
from scorestream.cli.output import Format, FormatOption, note, print_rows
from scorestream.clock import system_clock, utc
from scorestream.errors import ScorestreamError, UsageError

if TYPE_CHECKING:
    from scorestream.model.definitions.model import Definitions
    from scorestream.storage.database import Store


def command(
    names: Annotated[
        list[str] | None, typer.Argument(metavar="RULE", help="Only these rules; after --forget, the key.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Count what would go, and delete nothing.")] = False,
    forget: Annotated[
        str | None, typer.Option(metavar="TABLE KEY...", help="Erase one record for good, and restate the scores.")
    ] = None,
    rules: Annotated[bool, typer.Option("--rules", help="List the rules.")] = False,
    runs: Annotated[bool, typer.Option("--runs", help="List the latest runs.")] = False,
    chunks: Annotated[int | None, typer.Option(metavar="RUN", min=1, max=2**31 - 1, help="List its chunks.")] = None,
    off: Annotated[bool, typer.Option("--off", help="Switch the rules' jobs off, or the whole cleaner.")] = False,
    on: Annotated[bool, typer.Option("--on", help="Switch them on again.")] = False,
    trust_clock: Annotated[
        bool, typer.Option("--trust-clock", help="The clock is right, though the store was last used long ago.")
    ] = False,
    form: FormatOption = Format.table,
) -> None:
    """Delete what the cleaner's rules find old enough. Workers do the same every hour."""
    from scorestream.features.cleaner import overview, tables
    from scorestream.features.cleaner.runs import known_rules, switch
    from scorestream.model.definitions.load import load
    from scorestream.storage.database import Store

    looks = rules or runs or chunks is not None
    if sum((forget is not None, rules, runs, chunks is not None, off, on)) > 1 or (dry_run and (looks or off or on)):
        raise UsageError(
            "--forget, --rules, --runs, --chunks, --off and --on go alone, though --forget takes --dry-run"
        )
    settings, names = current_settings(), names or []
    if settings.read_only and not (looks or dry_run or forget):
        raise UsageError("no rule runs while SCORESTREAM_READ_ONLY is set")
    if forget is not None:
        with Store(settings.store_url, create=False) as store:
            return _forget(store, forget, names, dry_run, form)
    d = load(settings.config)
    names = known_rules(d, names)
    with Store(settings.store_url) as store:
        if off or on:
            switch(store, d, names, on)
            return note(f"Switched {'on' if on else 'off'}: {', '.join(names) or 'the whole cleaner'}")
        if not looks:
            return _clean(store, d, names, dry_run, trust_clock, form)
        with store.read() as connection:
            if chunks is not None:
                return print_rows(*overview.chunk_list(connection, chunks), form)
            if rules:
                return print_rows(*overview.rule_list(connection, system_clock(), d), form)
            latest = [run for run in tables.latest_runs(connection) if not names or run.rule in names]
            return print_rows(*overview.run_list(latest[:50]), form)


def _clean(store: "Store", d: "Definitions", names: list[str], dry: bool, confirmed: bool, form: Format) -> None:
    from scorestream.features.cleaner import foreground, overview
    from scorestream.pipeline.clock_check import trusted_time
    from scorestream.storage.seen_time import judge

    now = system_clock()
    with store.read() if dry else store.write() as connection:
        trusted = (
            judge(connection, now, confirmed=confirmed).trusted
            if dry
            else trusted_time(connection, now, confirmed=confirmed)
        )
    if trusted < now:
        way_on = "The database's own clock says so" if confirmed else "If the clock is right, add --trust-clock"
        note(f"The clock is in doubt, so the present is taken to be {utc(trusted)}. {way_on}.")
    if dry:
        counted = foreground.count(store, d, system_clock, names, confirmed=confirmed)
        print_rows(*overview.count_list(d, counted.counts), form)
        ran, failure = bool(counted.counts or counted.errors), counted.failure
    else:
        runs = foreground.clean(store, d, system_clock, names)
        print_rows(*overview.run_list(runs), form)
        failed = (run for run in runs if run.state != "complete")
        ran, failure = bool(runs), "; ".join(f"rule '{run.rule}': {run.message or 'switched off'}" for run in failed)
    if not ran:
        note("No rule is active under 'cleaner' in the definitions, so nothing is deleted.")
    if failure:
        raise ScorestreamError(failure)


def _forget(store: "Store", table: str, key: list[str], dry: bool, form: Format) -> None:
    from scorestream.features.cleaner.foreground import restate
    from scorestream.features.cleaner.forgetting import forget

    gone = forget(store, system_clock, table, key, dry=dry)
    finished = dry or restate(store, system_clock)
    print_rows(("table", "versions", "dead_letters"), [(table, gone.versions, gone.dead_letters)], form)
    if not (gone.versions or gone.dead_letters):
        note("The store holds nothing under that key." + ("" if dry else " It will be left out if it arrives."))
    if not finished:
        raise ScorestreamError(
            "the record is not erased yet, because a rebuild is under way; "
            "a worker erases it once that ends, and so does this command if you run it again then"
        )
