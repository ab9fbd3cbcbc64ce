"""`scorestream producers`."""

from datetime import UTC, datetime
from enum import StrEnum
from typing import Annotated

import typer

from scorestream.cli.options import current_settings
from scorestream.cli.output import Format, FormatOption, note, print_rows
from scorestream.clock import DAY, to_instant
from scorestream.errors import UsageError


class Shown(StrEnum):
    list = "list"
    statistics = "statistics"
    consumers = "consumers"


def command(
    shown: Annotated[Shown | None, typer.Argument(metavar="TABLE", help="Only this table.")] = None,
    name: Annotated[str | None, typer.Option("--id", help="Only this producer id or consumer group.")] = None,
    topic: Annotated[str | None, typer.Option(help="Only this topic.")] = None,
    domain: Annotated[str | None, typer.Option(help="Only this domain.")] = None,
    first: Annotated[
        datetime,
        typer.Option("--from", formats=["%Y-%m-%d"], metavar="DATE", help="The first UTC day.", show_default=False),
    ] = datetime.min,
    last: Annotated[
        datetime,
        typer.Option("--to", formats=["%Y-%m-%d"], metavar="DATE", help="The last UTC day.", show_default=False),
    ] = datetime.max,
    form: FormatOption = Format.table,
) -> None:
    """Print the producers and their hourly statistics.

    In CSV and JSON the two tables are joined: one row for each producer, topic and hour.
    """
    from scorestream.features.producer_statistics.listing import consumer_statistics, producer_list, producer_statistics
    from scorestream.storage.database import Store

    if first > last:
        raise UsageError("--from is after --to")
    since, until = to_instant(first.replace(tzinfo=UTC)), to_instant(last.replace(tzinfo=UTC)) + DAY
    equal = {column: value for column, value in {"id": name, "topic": topic, "domain": domain}.items() if value}
    tables = []
    with Store(current_settings().store_url, create=False) as store, store.read() as connection:
        if shown == Shown.list or (shown is None and form == Format.table):
            tables.append(producer_list(connection, equal))
        if shown != Shown.list:
            read = consumer_statistics if shown == Shown.consumers else producer_statistics
            tables.append(read(connection, equal, since, until))
    for index, (columns, rows) in enumerate(tables):
        if index:
            print()
        print_rows(columns, rows, form)
    if not any(rows for _, rows in tables):
        note("Nothing has been reported that matches. 'scorestream run' takes reports in.")
