"""Segments by shard, and aggregates in blocks of periods."""

import secrets
import struct

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    _shard_segments()
    _arrange_blocks()
    _index_small_archive_blocks()
    _create_publisher_checkpoints()
    _add_pulls()
    _add_closings()
    _add_sessions_and_actions()
    _add_differences()
    _add_unkept_fields()
    _add_latest_times()
    _create_mailings()


def _add_pulls() -> None:
    op.add_column("streams", sa.Column("pulled_until", sa.BigInteger, nullable=False, server_default="0"))
    op.create_table(
        "pulls",
        sa.Column("table_name", sa.Text, primary_key=True),
        sa.Column("holder", sa.Text, nullable=False),
        *(sa.Column(name, sa.BigInteger, nullable=False) for name in ("alive_at", "finished_at", "until")),
        sa.Column("problem", sa.Text),
        sa.Column("progress", sa.JSON, nullable=False),
    )
    op.create_table(
        "pulled_records",
        sa.Column("table_name", sa.Text, primary_key=True),
        sa.Column("key", sa.Text, primary_key=True),
        sa.Column("digest", sa.BigInteger),
        sa.Column("changed_at", sa.BigInteger, nullable=False),
        sa.Column("deleted_at", sa.BigInteger),
        sa.Column("updates", sa.BigInteger),
        sa.Column("comparison", sa.Integer, nullable=False),
    )


def _arrange_blocks() -> None:
    """The blocks that are there get level 0, which may hold any periods. Earlier dirty marks have no end."""
    extent = ["level", "start", "earliest", "latest"]
    for name in extent:
        op.add_column("pages", sa.Column(name, sa.Integer, nullable=False, server_default="0"))
    op.drop_index("ix_pages_build_cut_id_rows", "pages")
    op.create_index("ix_pages_contents", "pages", ["build", "cut", "id", "rows", *extent])
    op.add_column("dirty", sa.Column("stop", sa.Integer, nullable=False, server_default=str(2**21 - 1)))


def _index_small_archive_blocks() -> None:
    small = sa.text("file IS NULL AND length(data) <= 250000")
    op.create_index("ix_archive_small", "archive", ["form", "number"], sqlite_where=small, postgresql_where=small)


def _create_publisher_checkpoints() -> None:
    op.create_table(
        "publisher_checkpoints",
        sa.Column("topic", sa.Text, primary_key=True),
        sa.Column("topic_id", sa.Text, nullable=False),
        *(sa.Column(name, sa.BigInteger, nullable=False) for name in ("start_offset", "next_offset", "revision")),
    )
    op.create_table(
        "withdrawals",
        *(sa.Column(name, sa.Text, primary_key=True) for name in ("indicator", "breakdown", "second_breakdown")),
        sa.Column("domain", sa.Text, primary_key=True),
        sa.Column("period_start", sa.BigInteger, primary_key=True),
        sa.Column("part", sa.Integer, primary_key=True),
        sa.Column("revision", sa.BigInteger, primary_key=True),
    )


def _shard_segments() -> None:
    """Each stored segment becomes the one row of all its shards, and gets a stamp."""
    op.rename_table("segments", "whole_segments")
    connection = op.get_bind()
    if connection.dialect.name == "postgresql":
        op.execute("ALTER TABLE whole_segments RENAME CONSTRAINT pk_segments TO pk_whole_segments")
    op.create_table(
        "segments",
        sa.Column("stream", sa.Integer, nullable=False),
        sa.Column("number", sa.BigInteger, nullable=False),
        sa.Column("first_shard", sa.Integer, nullable=False),
        sa.Column("last_shard", sa.Integer, nullable=False),
        sa.Column("rows", sa.Integer, nullable=False),
        sa.Column("attempt", sa.BigInteger),
        sa.Column("stamps", sa.LargeBinary, nullable=False),
        sa.Column("offsets", sa.LargeBinary),
        sa.Column("data", sa.LargeBinary, nullable=False),
        sa.ForeignKeyConstraint(["stream"], ["streams.id"], name="fk_segments_stream", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("stream", "number", "first_shard", name="pk_segments"),
    )
    copy = sa.text(
        'INSERT INTO segments SELECT stream, number, 0, 15, "rows", NULL, :stamps, NULL, data FROM whole_segments'
        " WHERE stream = :stream AND number = :number"
    )
    for stream, number in connection.execute(sa.text("SELECT stream, number FROM whole_segments")).all():
        stamps = struct.pack("<2q", number, secrets.randbits(63))
        connection.execute(copy, {"stream": stream, "number": number, "stamps": stamps})
    op.drop_table("whole_segments")
    op.create_table(
        "purges",
        sa.Column("stream", sa.Integer, nullable=False),
        sa.Column("number", sa.BigInteger, nullable=False),
        sa.Column("stamp", sa.BigInteger, nullable=False),
        sa.Column("record", sa.BigInteger, nullable=False),
        sa.Column("digest", sa.Text, nullable=False),
        sa.ForeignKeyConstraint(["stream"], ["streams.id"], name="fk_purges_stream", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("stream", "number", name="pk_purges"),
    )
    op.add_column("streams", sa.Column("erasures", sa.Integer, nullable=False, server_default="0"))
    op.add_column("outdated_streams", sa.Column("marked", sa.BigInteger, nullable=False, server_default="0"))
    for name, kind in (("boundary", sa.BigInteger), ("next_segment", sa.BigInteger), ("next_horizon", sa.Integer)):
        op.add_column("cursors", sa.Column(name, kind, nullable=False, server_default="0"))


def _add_sessions_and_actions() -> None:
    op.create_table(
        "sessions",
        sa.Column("digest", sa.Text, primary_key=True),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("groups", sa.JSON, nullable=False),
        *(sa.Column(name, sa.BigInteger, nullable=False) for name in ("began_at", "seconds")),
    )
    op.create_table(
        "actions",
        sa.Column("id", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("at", sa.BigInteger, nullable=False),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("actor", "route", "detail")),
    )


def _add_differences() -> None:
    op.create_table(
        "differences",
        sa.Column("job", sa.Integer, sa.ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("first", sa.BigInteger, primary_key=True),
        sa.Column("stop", sa.BigInteger, nullable=False),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )


def _add_closings() -> None:
    op.create_table(
        "closings",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("at", sa.BigInteger, nullable=False),
        sa.Column("action", sa.Text, nullable=False),
        *(sa.Column(name, sa.Text) for name in ("day", "actor", "reason")),
        sa.Column("moment", sa.JSON),
    )
    op.create_table(
        "closed_indicators",
        sa.Column("closing", sa.Integer, primary_key=True),
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("indicator", sa.Text, nullable=False, index=True),
        *(sa.Column(name, sa.BigInteger, nullable=False) for name in ("since", "until")),
    )
    owner = ["closed_indicators.closing", "closed_indicators.name"]
    op.create_table(
        "closed_scores",
        sa.Column("id", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("closing", sa.Integer, nullable=False),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("name", "breakdowns", "domain")),
        *(sa.Column(name, sa.Integer, nullable=False) for name in ("first", "stop")),
        sa.Column("reported", sa.Boolean, nullable=False),
        sa.Column("periods", sa.LargeBinary, nullable=False),
        sa.Column("cells", sa.LargeBinary),
        sa.ForeignKeyConstraint(["closing", "name"], owner, ondelete="CASCADE"),
        sa.Index("ix_closed_scores_closing_name", "closing", "name"),
    )
    op.create_table(
        "report_moments",
        sa.Column("revision", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("at", sa.BigInteger, nullable=False, index=True),
        sa.Column("moment", sa.JSON, nullable=False),
    )


def _add_latest_times() -> None:
    op.add_column("segments", sa.Column("latest", sa.BigInteger))
    op.create_index("segments_by_latest", "segments", ["stream", "latest"])


def _add_unkept_fields() -> None:
    op.add_column("streams", sa.Column("unkept", sa.JSON, nullable=False, server_default="[]"))


def _create_mailings() -> None:
    key = ("dashboard", "report", "address", "filters", "frequency", "period")
    op.create_table(
        "mailings",
        *(sa.Column(name, sa.Text, primary_key=True) for name in key),
        sa.Column("due", sa.BigInteger, index=True),
        sa.Column("tries", sa.Integer, nullable=False),
        sa.Column("sent_at", sa.BigInteger),
        sa.Column("problem", sa.Text),
    )
