"""Running counts of each item's control indicators."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "control_tallies",
        sa.Column("item", sa.Text, nullable=False),
        *(sa.Column(name, sa.Integer, nullable=False) for name in ("indicators", "failing", "passing", "errors")),
        sa.PrimaryKeyConstraint("item", name="pk_control_tallies"),
    )
    op.execute(
        "INSERT INTO control_tallies SELECT item, count(*), count(*) FILTER (WHERE status = 'fail'), "
        "count(*) FILTER (WHERE status = 'pass'), count(*) FILTER (WHERE outcome = 'error') "
        "FROM control_indicators GROUP BY item"
    )
