"""Segments by shard, and aggregates in blocks of periods."""

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    pass
