"""`scorestream alerts`."""

from typing import Annotated

import typer

from scorestream.cli.options import current_settings
from scorestream.cli.output import Format, FormatOption, note, print_rows

_IN_A_TABLE = ("time", "rule", "text", "topic", "notice")


def command(
    indicator: Annotated[str | None, typer.Argument(help="Default: all.")] = None,
    judge: Annotated[
        bool, typer.Option("--judge", help="First judge the rules and send the notices, as a worker would.")
    ] = False,
    limit: Annotated[int, typer.Option(min=1, max=1_000_000, help="At most this many alerts.")] = 50,
    form: FormatOption = Format.table,
) -> None:
    """List the alerts that thresholds and control charts have fired, the latest first."""
    from scorestream.cli.reading import opened
    from scorestream.features.alerts.delivery import send_notices
    from scorestream.features.alerts.judging import Judge
    from scorestream.features.alerts.listing import AlertRow, list_alerts

    with opened(current_settings()) as reader:
        judging = Judge(reader)
        if judge:
            judging.step(debounce=False)
            send_notices(reader)
        with reader.snapshot() as snapshot:
            found, total = list_alerts(snapshot, limit, indicator=indicator)
            rules = snapshot.definitions.alerts.rules
    columns = _IN_A_TABLE if form == Format.table else AlertRow._fields
    print_rows(columns, [[getattr(alert, column) for column in columns] for alert in found], form)
    if total > limit:
        note(f"There are {total:,}; --limit shows more.")
    elif not total:
        note("None has fired." if rules else "The definitions have no thresholds or signals under 'alerts'.")
    if judging.problems:
        raise typer.Exit(1)
