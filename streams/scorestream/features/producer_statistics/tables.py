"""Producers and consumers, their hourly statistics, and the last report of each process that went into those."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from scorestream.clock import DAY
from scorestream.producer.hourly import decode, hour_totals, latest
from scorestream.producer.report import HourReport
from scorestream.storage.schema import Instant, metadata, next_number
from scorestream.storage.statements import upsert

_LARGEST = 2**63 - 1
_OPEN_FOR = 30 * DAY  # an hour takes late reports this long; producers retry them for seven days

producers = sa.Table(
    "producers",
    metadata,
    sa.Column("number", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("role", sa.Text, nullable=False),  # producer or consumer
    sa.Column("type", sa.Text, nullable=False),
    sa.Column("table_name", sa.Text, nullable=False),
    sa.Column("id", sa.Text, nullable=False),
    sa.Column("topic", sa.Text, nullable=False),
    sa.Column("domain", sa.Text, nullable=False),
    sa.UniqueConstraint("role", "type", "table_name", "id", "topic", "domain"),
)

statistics = sa.Table(
    "producer_statistics",
    metadata,
    sa.Column("producer", sa.Integer, sa.ForeignKey(producers.c.number), primary_key=True),
    sa.Column("hour", Instant, primary_key=True, index=True),
    sa.Column("messages", sa.BigInteger, nullable=False),
    sa.Column("bytes", sa.BigInteger, nullable=False),
    sa.Column("failed", sa.BigInteger, nullable=False),
    sa.Column("aborted", sa.BigInteger, nullable=False),
    sa.Column("lag", sa.BigInteger),
    sa.Column("catch_up_seconds", sa.Double),
    sa.Column("revision", sa.BigInteger, nullable=False),
    sa.Column("published", sa.Boolean, nullable=False, index=True),
)

reports = sa.Table(
    "producer_reports",
    metadata,
    sa.Column("producer", sa.Integer, sa.ForeignKey(producers.c.number), primary_key=True),
    sa.Column("hour", Instant, primary_key=True),
    sa.Column("process", sa.Text, primary_key=True),
    sa.Column("report", sa.LargeBinary, nullable=False),
)

positions = sa.Table(
    "producer_report_positions",
    metadata,
    sa.Column("topic_id", sa.Text, primary_key=True),
    sa.Column("partition", sa.Integer, primary_key=True),
    sa.Column("next_offset", sa.BigInteger, nullable=False),
)


@dataclass(frozen=True)
class Client:
    """A producer or a consumer, with one of its topics."""

    number: int
    role: str
    type: str
    table: str
    id: str
    topic: str
    domain: str


@dataclass(frozen=True)
class Hour:
    of: Client
    start: int
    messages: int
    bytes: int
    failed: int
    aborted: int
    lag: int | None
    catch_up_seconds: float | None
    revision: int


def add(connection: sa.Connection, arrived: Sequence[HourReport]) -> None:
    """Takes in reports of one role, identity, topic and hour. Those that bring nothing new change nothing."""
    key = {"producer": _number(connection, arrived[0]), "hour": arrived[0].hour}
    kept = [decode(value) for value in connection.scalars(sa.select(reports.c.report).filter_by(**key))]
    if not kept and connection.scalar(sa.select(statistics.c.revision).filter_by(**key)):
        return  # its reports are pruned, so a repeated one could not be told from a new one
    sequences = {report.process: report.sequence for report in kept}
    news = [report for report in latest(arrived) if report.sequence > sequences.get(report.process, -1)]
    if not news:
        return
    insert = upsert(connection, reports)
    connection.execute(
        insert.on_conflict_do_update(index_elements=[*key, "process"], set_={"report": insert.excluded.report}),
        [{**key, "process": report.process, "report": report.encode()} for report in news],
    )
    totals = hour_totals(kept + news)
    if kept and totals == hour_totals(kept):
        return
    values = {
        **{name: min(getattr(totals, name), _LARGEST) for name in ("messages", "bytes", "failed", "aborted")},
        "lag": min(sum(totals.lag.values()), _LARGEST) if totals.lag else None,
        "catch_up_seconds": totals.catch_up_seconds,
        "published": False,
    }
    first = upsert(connection, statistics).values(**key, **values, revision=1)
    changed = {**values, "revision": statistics.c.revision + 1}
    connection.execute(first.on_conflict_do_update(index_elements=list(key), set_=changed))


def listed(connection: sa.Connection, role: str, **equal: str) -> list[Client]:
    """`equal` holds values for columns of `producers`, such as `topic`."""
    query = sa.select(producers).filter_by(role=role, **equal).order_by(producers.c.number)
    return [Client(*row) for row in connection.execute(query)]


def hours(connection: sa.Connection, role: str, since: int = 0, until: int = _LARGEST, **equal: str) -> list[Hour]:
    """Those that start from `since` and before `until`, oldest first. `equal` is as in `listed`."""
    wanted = [producers.c[name] == value for name, value in {"role": role, **equal}.items()]
    return _hours(connection, statistics.c.hour >= since, statistics.c.hour < until, *wanted)


def unpublished(connection: sa.Connection, last_start: int, limit: int) -> list[Hour]:
    return _hours(connection, statistics.c.published == sa.false(), statistics.c.hour <= last_start, limit=limit)


def mark_published(connection: sa.Connection, sent: Iterable[Hour]) -> None:
    """An hour that has changed in the meantime stays unpublished. Its producer's much older hours are closed."""
    for hour in sent:
        same = statistics.update().filter_by(producer=hour.of.number, hour=hour.start, revision=hour.revision)
        connection.execute(same.values(published=True))
        old = (reports.c.producer == hour.of.number, reports.c.hour < hour.start - _OPEN_FOR)
        connection.execute(reports.delete().where(*old))


def offsets(connection: sa.Connection, topic_id: str) -> dict[int, int]:
    """The next offset to read in the report topic, by partition."""
    query = sa.select(positions.c.partition, positions.c.next_offset).filter_by(topic_id=topic_id)
    return {row.partition: row.next_offset for row in connection.execute(query)}


def advance(connection: sa.Connection, topic_id: str, next_offsets: Mapping[int, int]) -> None:
    """It needs no fence: an offset that goes back only has some reports applied again."""
    for partition, offset in next_offsets.items():
        insert = upsert(connection, positions).values(topic_id=topic_id, partition=partition, next_offset=offset)
        connection.execute(
            insert.on_conflict_do_update(index_elements=["topic_id", "partition"], set_={"next_offset": offset})
        )


def _number(connection: sa.Connection, report: HourReport) -> int:
    identity = report.identity
    row = {
        "role": report.role,
        "type": identity.type,
        "table_name": identity.table,
        "id": identity.id,
        "topic": report.topic,
        "domain": identity.domain,
    }
    number: int | None = connection.scalar(sa.select(producers.c.number).filter_by(**row))
    if number is None:
        number = next_number(connection, "producer")
        connection.execute(producers.insert().values(number=number, **row))
    return number


def _hours(connection: sa.Connection, *conditions: sa.ColumnElement[bool], limit: int | None = None) -> list[Hour]:
    figures = [column for column in statistics.c if column.name not in ("producer", "published")]
    query = sa.select(producers, *figures).join_from(statistics, producers).where(*conditions)
    rows = connection.execute(query.order_by(statistics.c.hour, producers.c.number).limit(limit))
    width = len(producers.c)
    return [Hour(Client(*row[:width]), *row[width:]) for row in rows]
