from typing import Annotated

import typer

from scorestream.cli.options import reading
from scorestream.cli.output import Format, FormatOption, note, print_rows

_COLUMNS = ("time", "cause", "indicator", "period", "cell", "before", "after", "status_before", "status", "definitions")


def command(
    indicator: Annotated[str | None, typer.Argument(help="Default: all.")] = None,
    by: Annotated[
        list[str] | None, typer.Option(metavar="BREAKDOWN", help="The changes to its cells, not to the totals.")
    ] = None,
    everything: Annotated[bool, typer.Option("--all", help="The changes to the totals and to all cells.")] = False,
    period: Annotated[str | None, typer.Option(metavar="DATE", help="Only this period, month or year.")] = None,
    since: Annotated[str | None, typer.Option(metavar="TIME", help="Only changes made since then.")] = None,
    domain: Annotated[str | None, typer.Option(metavar="NAME", help="The scores of this domain.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=1_000_000, help="At most this many changes.")] = 100,
    form: FormatOption = Format.table,
) -> None:
    """List the changes to final scores, the latest first."""
    from scorestream.clock import utc
    from scorestream.engine.periods import Periods
    from scorestream.errors import UsageError
    from scorestream.pipeline.materialize.audit import score_changes
    from scorestream.query.period_names import named_instant, named_periods
    from scorestream.query.scores import periods_of
    from scorestream.storage import reports
    from scorestream.suggest import known

    if len(by or ()) > 2 or (by and everything):
        raise UsageError("give --by once or twice, or --all")
    with reading() as snapshot:
        d, starts = snapshot.definitions, None
        # What the definitions no longer have is still in the audit.
        reported = reports.subjects(snapshot.connection)
        if indicator is not None:
            known("indicator", indicator, {*d.indicators, *(subject.indicator for subject in reported)})
        for name in by or ():
            known("breakdown", name, {*d.breakdowns, *(name for subject in reported for name in subject.grouping)})
        if domain is not None:
            known("domain", domain, {subject.domain for subject in reported} - {""})
        if period is not None:
            periods = periods_of(d, indicator) if indicator in d.indicators else Periods.from_definitions(d, "daily")
            named = named_periods(periods, period, snapshot.now)
            starts = range(periods.start(named.start), periods.start(named.stop))
        grouping, after = None if everything else tuple(by or ()), named_instant(since, d.timezone) if since else 0
        found = list(
            score_changes(
                snapshot, indicator, grouping=grouping, domain=domain, starts=starts, since=after, limit=limit + 1
            )
        )
    rows = [
        (
            *(utc(one.at), one.cause, one.indicator, one.period),
            ", ".join(f"{name}={value or ''}" for name, value in zip(one.breakdowns, one.elements, strict=False))
            or " and ".join(one.breakdowns),
            *(one.before, one.after, one.status_before, one.status, one.fingerprint),
        )
        for one in found[:limit]
    ]
    print_rows(_COLUMNS, rows, form)
    if len(found) > limit:
        note(f"There are more than these {limit:,}; --limit shows more.")
