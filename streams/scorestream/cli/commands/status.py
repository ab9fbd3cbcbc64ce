from typing import TYPE_CHECKING

from scorestream.cli.options import current_settings, store_reader
from scorestream.cli.output import Format, FormatOption, print_rows
from scorestream.errors import UsageError

if TYPE_CHECKING:
    from scorestream.runtime.operations.status import PipelineStatus


def command(form: FormatOption = Format.table) -> None:
    """Show how far each table is read and each source scored, and what needs attention."""
    import orjson

    from scorestream.runtime.operations.status import status

    if form == Format.csv:
        raise UsageError("the status is several tables; use --format table or json")
    settings = current_settings()
    with store_reader(settings) as reader, reader.snapshot() as snapshot:
        found = status(snapshot, config=settings.config)
    if form == Format.json:
        print(orjson.dumps(found, default=lambda use: use._asdict(), option=orjson.OPT_INDENT_2).decode())
    else:
        _print(found)


def _print(found: "PipelineStatus") -> None:
    from scorestream.clock import utc
    from scorestream.logs import printable

    print(f"Generation {found.generation} ({found.fingerprint}), served since {utc(found.served_at)}\n")
    print_rows(
        ["table", "state", "versions", "lag", "read until", "dead letters"],
        [(t.name, t.state, t.versions, t.lag, utc(t.read_until), t.dead_letters) for t in found.tables],
    )
    print()
    print_rows(
        ["source", "final through", "shards behind", "most use of limits"],
        [
            (
                s.name,
                s.final_through,
                s.shards_behind,
                "; ".join(f"{u.subject} {u.used:,}/{u.allowed:,}" for u in s.limits),
            )
            for s in found.sources
        ],
    )
    remarks = [f"warning: {warning}" for warning in found.warnings]
    remarks += [f"note on table '{table.name}': {note}" for table in found.tables for note in table.notes]
    remarks += [
        f"lag of table '{table.name}': " + ", ".join(f"{lag:,} on {name}" for name, lag in table.lag_by_cluster.items())
        for table in found.tables
        if len(table.lag_by_cluster) > 1
    ]
    if one := found.rebuild:
        about = f"{one.cause}{', dry run' * one.dry_run}, job {one.job}"
        remarks.append(f"Generation {one.generation} ({about}) is {one.phase}: {one.done:,} of {one.total:,}")
    if remarks:
        print("", *map(printable, remarks), sep="\n")
