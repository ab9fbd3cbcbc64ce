"""Segments by shard, and aggregates in blocks of periods."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    _add_pulls()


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
