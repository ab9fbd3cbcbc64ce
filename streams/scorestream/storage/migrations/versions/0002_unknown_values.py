"""Dead letters that count or are dismissed, each partition's last message, and the version of how it was read."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    _message_schemas()
    _share_cells()
    _add_renames()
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
