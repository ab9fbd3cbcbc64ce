"""`scorestream reports`."""

from typing import Annotated

import typer

from scorestream.cli.options import current_settings
from scorestream.cli.output import Format, FormatOption, note, print_rows
from scorestream.clock import utc

_COLUMNS = ("dashboard", "report", "period", "address", "filters", "state", "sent_at", "problem")


def command(
    send: Annotated[bool, typer.Option("--send", help="First mail those that are due, as a worker would.")] = False,
    limit: Annotated[int, typer.Option(min=1, max=1_000_000, help="At most this many.")] = 50,
    form: FormatOption = Format.table,
) -> None:
    """List the reports that have been mailed or are waiting, the latest period first."""
    from scorestream.cli.reading import opened
    from scorestream.features.dashboards import tables

    settings = current_settings()
    with opened(settings) as reader:
        if send:
            from scorestream.features.dashboards.mailing import Mailer

            Mailer(settings, reader).step()
        with reader.store.read() as connection:
            found = tables.latest(connection, limit)
    rows = [
        (
            one.dashboard,
            one.report,
            one.period,
            one.address,
            one.filters,
            state,
            one.sent_at and utc(one.sent_at),
            one.problem,
        )
        for one in found
        for state in ["sent" if one.sent_at else "waiting" if one.due else "not sent"]
    ]
    print_rows(_COLUMNS, rows, form)
    if not found:
        note("No report has fallen due.")
