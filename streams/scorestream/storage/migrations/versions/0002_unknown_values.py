"""Dead letters that count or are dismissed, each partition's last message, and the version of how it was read."""

import io
import json
from base64 import b64decode
from typing import Any

import polars as pl
import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    _message_schemas()
    _sent_letters()
    _share_cells()
    _add_renames()
    _mark_cleaned_builds()
    op.add_column("dead_letters", sa.Column("counted", sa.Boolean, nullable=False, server_default=sa.false()))
    op.add_column("dead_letters", sa.Column("dismissed", sa.Boolean, nullable=False, server_default=sa.false()))
    op.create_index(
        "ix_dead_letters_dismissed_counted_table_name_cause",
        "dead_letters",
        ["dismissed", "counted", "table_name", "cause"],
    )
    op.create_table(
        "reported_notes",
        sa.Column("indicator", sa.Text, primary_key=True),
        sa.Column("notes", sa.Text, nullable=False),
    )
    op.add_column("streams", sa.Column("presence", sa.JSON, nullable=False, server_default="{}"))
    op.add_column("positions", sa.Column("last_offset", sa.BigInteger))
    op.add_column("positions", sa.Column("last_digest", sa.BigInteger))
    for table in ("streams", "positions"):
        op.add_column(table, sa.Column("reading_version", sa.Integer, nullable=False, server_default="1"))
    _create_archive()
    _fill_archive(op.get_bind())


def _share_cells() -> None:
    """What successive reports, or their restatements, have in common is stored once."""
    subject = ("indicator", "breakdown", "second_breakdown", "domain")

    def key(*numbers: str) -> list[sa.Column[Any]]:
        texts = [sa.Column(name, sa.Text, primary_key=True) for name in subject]
        return [*texts, *(sa.Column(name, sa.BigInteger, primary_key=True) for name in numbers)]

    op.create_table("shared_cells", *key("period_start", "first_start"), sa.Column("cells", sa.Text, nullable=False))
    owner = [*subject, "period_start", "revision"]
    op.create_table(
        "shared_changes",
        *key("period_start", "revision", "first_start"),
        sa.Column("changes", sa.LargeBinary, nullable=False),
        sa.ForeignKeyConstraint(
            owner, [f"restatements.{name}" for name in owner], "fk_shared_changes_restatement", ondelete="CASCADE"
        ),
    )


def _message_schemas() -> None:
    op.create_table(
        "message_schemas", sa.Column("id", sa.Text, primary_key=True), sa.Column("schema", sa.Text, nullable=False)
    )


def _add_renames() -> None:
    op.create_table(
        "renames",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("kind", "old_name", "new_name")),
        sa.Column("generation", sa.Integer, nullable=False),
    )


def _create_archive() -> None:
    def form() -> sa.Column[int]:
        owner = sa.ForeignKey("archive_forms.id", ondelete="CASCADE")
        return sa.Column("form", sa.Integer, owner, primary_key=True)

    op.add_column("streams", sa.Column("stale", sa.Boolean, nullable=False, server_default=sa.false()))
    op.create_table(
        "archive_forms",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("table_name", sa.Text, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("settings", sa.JSON, nullable=False),
    )
    op.create_table(
        "archive_spans",
        form(),
        sa.Column("log", sa.Integer, primary_key=True),
        sa.Column("start", sa.BigInteger, primary_key=True),
        sa.Column("stop", sa.BigInteger, nullable=False),
    )
    op.create_table(
        "archive",
        form(),
        sa.Column("number", sa.BigInteger, primary_key=True),
        sa.Column("file", sa.Integer),
        sa.Column("rows", sa.Integer, nullable=False),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "loads",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("table_name", sa.Text, nullable=False),
        sa.Column("log", sa.Integer, sa.ForeignKey("logs.id"), nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("digest", sa.Text, nullable=False),
        sa.Column("loaded_at", sa.BigInteger, nullable=False),
        sa.Column("snapshot_at", sa.BigInteger),
        sa.Column("rows", sa.BigInteger),
        sa.Column("complete", sa.Boolean, nullable=False),
        sa.Column("undone_at", sa.BigInteger),
    )


def _fill_archive(connection: sa.Connection) -> None:
    """With each table's last served versions and its dead letters. Each file that it has read becomes a load."""
    names = "generations", "streams", "segments", "positions", "logs", "counters", "archive_forms", "archive_spans"
    held = sa.MetaData()
    held.reflect(connection, only=[*names, "dead_letters", "archive", "loads"])
    generations, streams, segments, positions, logs, counters, forms, spans = (held.tables[name] for name in names)
    served = sa.select(generations.c.streams).where(generations.c.served_at.is_not(None)).order_by(generations.c.id)
    last = {table: stream for one in connection.scalars(served) for table, stream in one.items()}
    every_input = {row.id: row for row in connection.execute(sa.select(logs))}
    files = {row.identity: row for row in every_input.values() if row.partition is None and "#" not in row.identity}
    form, loads, blocks = 0, [], connection.scalar(sa.select(sa.func.max(segments.c.number))) or 0

    for stream in connection.execute(sa.select(streams).where(streams.c.id.in_(last.values()))).all():
        read = connection.execute(sa.select(positions.c.log, positions.c.next_offset).filter_by(stream=stream.id)).all()
        kept = {"reading": stream.reading, "columns": stream.columns, "reading_version": 1, "patchy": stream.patchy}
        for kind, settings in (("versions", kept), ("letters", {"excluded": []})):
            form += 1
            connection.execute(
                forms.insert().values(id=form, table_name=stream.table_name, kind=kind, settings=settings)
            )
            for log, stop in read:
                connection.execute(spans.insert().values(form=form, log=log, start=0, stop=stop))
        versions = sa.select(sa.literal(form - 1), *segments.c["number", "rows", "data"]).where(
            segments.c.stream == stream.id
        )
        connection.execute(held.tables["archive"].insert().from_select(["form", "number", "rows", "data"], versions))

        letters = held.tables["dead_letters"]
        query = sa.select(letters).where(letters.c.table_name == stream.table_name, letters.c.cause != "script")
        for some in connection.execute(query.order_by(letters.c.log, letters.c.offset)).partitions(1000):
            blocks += 1
            data = _letters_block(some, {row.id for row in files.values()})
            connection.execute(
                held.tables["archive"].insert().values(form=form, number=blocks, rows=len(some), data=data)
            )

        digests = {every_input[log].identity.partition("#")[0] for log, _ in read}
        loads += [(files[digest].id, stream.table_name) for digest in digests & files.keys()]

    for number, (log, table) in enumerate(sorted(loads), 1):
        file = every_input[log]
        about = {"name": file.name, "digest": file.identity, "loaded_at": file.first_seen, "complete": True}
        connection.execute(held.tables["loads"].insert().values(id=number, table_name=table, log=log, **about))
    for name, value in {"archive form": form, "archive block": blocks, "load": len(loads)}.items():
        if value:
            connection.execute(counters.insert().values(name=name, value=value))


def _letters_block(letters: Any, files: set[int]) -> bytes:
    """Format 0001 did not mark a file's letters as such."""

    def headers(letter: Any) -> bytes:
        pairs = [(name, value and b64decode(value).decode("latin-1")) for name, value in letter.headers or ()]
        return json.dumps(pairs or [("scorestream.loaded", "record")] * (letter.log in files)).encode()

    schema: dict[str, Any] = {"::log": pl.Int32, "::offset": pl.Int64, "::time": pl.Int64}
    schema |= dict.fromkeys(("::value", "::message key", "::headers"), pl.Binary)
    rows = [(one.log, one.offset, one.message_time, one.value, one.key, headers(one)) for one in letters]
    pl.DataFrame(rows, schema=schema, orient="row").write_parquet(buffer := io.BytesIO())
    return buffer.getvalue()


def _mark_cleaned_builds() -> None:
    """A build says how far it was cleaned, so that a cutoff can go down again. Those of format 0001 are not read."""
    op.add_column("builds", sa.Column("cleaned_before", sa.BigInteger, nullable=False, server_default="0"))


def _sent_letters() -> None:
    """The letters that format 0001 holds may be on the topic already, in parts of 800,000 bytes."""
    columns = ["letter_table", "log", "offset"]
    letter = ["dead_letters.table_name", "dead_letters.log", "dead_letters.offset"]
    sent = op.create_table(
        "sent_letters",
        sa.Column("key", sa.Text, primary_key=True),
        sa.Column("letter_table", sa.Text),
        sa.Column("log", sa.Integer),
        sa.Column("offset", sa.BigInteger),
        sa.ForeignKeyConstraint(columns, letter, "fk_sent_letters_letter", ondelete="SET NULL", onupdate="CASCADE"),
    )
    op.create_index("ix_sent_letters_letter_table_log_offset", "sent_letters", columns)
    query = 'SELECT table_name, log, "offset", identity, length(value) FROM dead_letters JOIN logs ON logs.id = log'
    rows = [
        {"key": f"{table}/{identity}/{offset}/{part}", "letter_table": table, "log": log, "offset": offset}
        for table, log, offset, identity, size in op.get_bind().execute(sa.text(query))
        for part in range(-(-(size or 1) // 800_000))
    ]
    op.bulk_insert(sent, rows)
