"""Alerts that have fired, their deliveries, and how far each rule has been judged."""

from collections.abc import Collection, Mapping, Sequence
from typing import Literal, NamedTuple

import sqlalchemy as sa

from scorestream.storage.schema import Instant, metadata, next_number
from scorestream.storage.statements import upsert

Way = Literal["topic", "notice"]
WAYS: tuple[Way, ...] = ("topic", "notice")

alerts = sa.Table(
    "alerts",
    metadata,
    sa.Column("id", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("at", Instant, nullable=False),
    sa.Column("rule", sa.Text, nullable=False),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("indicator", sa.Text, nullable=False),
    sa.Column("elements", sa.JSON, nullable=False),
    sa.Column("series", sa.Text),
    sa.Column("domain", sa.Text),
    sa.Column("period", sa.Text, nullable=False),
    sa.Column("start", Instant, nullable=False),
    sa.Column("value", sa.Double, nullable=False),
    sa.Column("limit", sa.Double, nullable=False),
    sa.Column("title", sa.Text, nullable=False),
    sa.Column("text", sa.Text, nullable=False),
    sa.Column("channel", sa.Text),
    sa.UniqueConstraint("rule", "kind", "start"),
)

deliveries = sa.Table(
    "alert_deliveries",
    metadata,
    sa.Column("alert", sa.BigInteger, sa.ForeignKey(alerts.c.id, ondelete="CASCADE"), primary_key=True),
    sa.Column("way", sa.Text, primary_key=True),
    sa.Column("due", Instant, index=True),  # null once it is made or given up
    sa.Column("tries", sa.Integer, nullable=False, default=0),
    sa.Column("problem", sa.Text),  # why the last try failed
)

marks = sa.Table(
    "alert_marks",
    metadata,
    sa.Column("rule", sa.Text, primary_key=True),
    sa.Column("until", Instant, nullable=False),  # the periods that end by then have been judged
)


class StoredAlert(NamedTuple):
    id: int
    at: int
    rule: str
    kind: str
    indicator: str
    elements: Mapping[str, str | None]
    series: str | None
    domain: str | None
    period: str
    start: int  # the period's
    value: float
    limit: float
    title: str
    text: str
    channel: str | None


class AlertDelivery(NamedTuple):
    due: int | None
    tries: int
    problem: str | None


def has_fired(connection: sa.Connection, alert: StoredAlert, since: int | None) -> bool:
    """For the alert's period, or with `since` for any that starts from then on."""
    when = alerts.c.start == alert.start if since is None else alerts.c.start >= since
    return bool(
        connection.scalar(sa.select(sa.exists().where(when, alerts.c.rule == alert.rule, alerts.c.kind == alert.kind)))
    )


def add(connection: sa.Connection, alert: StoredAlert, ways: Collection[Way]) -> StoredAlert:
    """Gives it its id."""
    alert = alert._replace(id=next_number(connection, "alerts"))
    connection.execute(alerts.insert(), alert._asdict())
    for way in ways:
        connection.execute(deliveries.insert(), {"alert": alert.id, "way": way, "due": alert.at})
    return alert


def latest(
    connection: sa.Connection,
    limit: int | None,
    skip: int = 0,
    indicator: str | None = None,
    domains: Collection[str] | None = None,
) -> tuple[list[tuple[StoredAlert, dict[Way, AlertDelivery]]], int]:
    """A page of them, the latest first, and the number on all pages."""
    chosen = sa.select(alerts)
    chosen = chosen if indicator is None else chosen.where(alerts.c.indicator == indicator)
    chosen = chosen if domains is None else chosen.where(alerts.c.domain.in_(domains))
    page = [
        StoredAlert(*row) for row in connection.execute(chosen.order_by(alerts.c.id.desc()).limit(limit).offset(skip))
    ]
    made: dict[int, dict[Way, AlertDelivery]] = {}
    if page:
        within = deliveries.c.alert.between(page[-1].id, page[0].id)
        for alert, way, *delivery in connection.execute(sa.select(deliveries).where(within)):
            made.setdefault(alert, {})[way] = AlertDelivery(*delivery)
    total = connection.scalar(sa.select(sa.func.count()).select_from(chosen.subquery()))
    return [(alert, made.get(alert.id, {})) for alert in page], total or 0


def due(connection: sa.Connection, way: Way, now: int, most: int) -> list[tuple[StoredAlert, int]]:
    """The oldest whose delivery is due, each with its tries so far."""
    query = (
        sa.select(alerts, deliveries.c.tries).join(deliveries).where(deliveries.c.way == way, deliveries.c.due <= now)
    )
    return [(StoredAlert(*row), tries) for *row, tries in connection.execute(query.order_by(alerts.c.id).limit(most))]


def set_delivery(connection: sa.Connection, way: Way, some: Sequence[StoredAlert], delivery: AlertDelivery) -> None:
    chosen = deliveries.c.way == way, deliveries.c.alert.in_([alert.id for alert in some])
    connection.execute(deliveries.update().where(*chosen), delivery._asdict())


def judged_until(connection: sa.Connection) -> dict[str, int]:
    """By rule."""
    return {row.rule: row.until for row in connection.execute(sa.select(marks))}


def set_judged_until(connection: sa.Connection, rule: str, until: int) -> None:
    """The instant never moves back."""
    insert = upsert(connection, marks).values(rule=rule, until=until)
    connection.execute(
        insert.on_conflict_do_update(index_elements=["rule"], set_={"until": until}, where=marks.c.until < until)
    )


def forget_rules(connection: sa.Connection, rules: Collection[str]) -> None:
    connection.execute(marks.delete().where(marks.c.rule.in_(rules)))
