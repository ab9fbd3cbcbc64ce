"""Reports: the scores as last materialized, in one row for each indicator, grouping, domain and period."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import sqlalchemy as sa

from scorestream.storage.schema import Instant, counters, last_number, metadata
from scorestream.storage.statements import put_rows

WITHDRAWN = "withdrawn"  # the status of a report that has ceased to exist
SHARED = "[]"  # the cells of a report that has a size, if they are in `shared_cells`

reported_indicators = sa.Table(
    "reported_indicators",
    metadata,
    sa.Column("indicator", sa.Text, primary_key=True),
    sa.Column("generation", sa.Integer, nullable=False),
    sa.Column("basis", sa.Text, nullable=False),
    *(sa.Column(name, Instant, nullable=False) for name in ("first", "final_until", "read_until", "collected_at")),
    *(sa.Column(name, sa.BigInteger, nullable=False) for name in ("inserts", "updates", "deletes")),
    sa.Column("title", sa.Text, nullable=False),
    sa.Column("unit", sa.Text),
    sa.Column("frequency", sa.Text, nullable=False),
)

reported_labels = sa.Table(
    "reported_labels",
    metadata,
    sa.Column("breakdown", sa.Text, primary_key=True),
    sa.Column("element", sa.Text, primary_key=True),  # empty for Unmatched
    sa.Column("label", sa.Text, nullable=False),
)
_ROWS_AT_ONCE, _HEADS_AT_ONCE = 500, 10_000
_FAR = 2**62  # past every instant and revision

# Notes are stored apart, so that a change to them rewrites no final report.
reported_notes = sa.Table(
    "reported_notes",
    metadata,
    sa.Column("indicator", sa.Text, primary_key=True),
    sa.Column("notes", sa.Text, nullable=False),  # a line each
)


class Subject(NamedTuple):
    """What a series of reports is about. An empty text stands for no breakdown, and for the records of all domains."""

    indicator: str
    breakdown: str = ""
    second_breakdown: str = ""
    domain: str = ""

    @property
    def grouping(self) -> tuple[str, ...]:
        return tuple(filter(None, (self.breakdown, self.second_breakdown)))


class StoredReport(NamedTuple):
    indicator: str
    breakdown: str
    second_breakdown: str
    domain: str
    period_start: int
    period_end: int
    period: str  # its name
    status: str
    reason: str | None
    digest: str  # differs if anything that is published does
    size: int  # its scores
    parts: int  # its messages
    final_at: int | None  # when it was first reported after its period had become final
    revision: int
    cells: str  # see pipeline/materialize/cells.py

    @property
    def subject(self) -> Subject:
        return Subject(*self[:4])

    @property
    def is_shared(self) -> bool:
        return self.size > 0 and self.cells == SHARED


class Progress(NamedTuple):
    """How far an indicator is materialized. The counts are of scores, since the store began."""

    indicator: str
    generation: int
    basis: str  # differs when scores may have changed though no build is dirty
    first: int  # the start of its first reported period
    final_until: int  # the end of its last final one
    watermark: int  # all input from before this instant was in its last materialization
    materialized_at: int
    inserts: int
    updates: int
    deletes: int
    title: str
    unit: str | None
    frequency: str


def is_storable_domain(name: str) -> bool:
    """PostgreSQL indexes nothing much longer, and stores no NUL."""
    return "\0" not in name and 0 < len(name.encode()) <= 1_000


def subject_columns(primary_key: bool = False) -> list[sa.Column[Any]]:
    named = [sa.Column(name, sa.Text, nullable=False, primary_key=primary_key) for name in Subject._fields]
    return [*named, sa.Column("period_start", Instant, nullable=False, primary_key=primary_key)]


reports = sa.Table(
    "reports",
    metadata,
    *subject_columns(primary_key=True),
    sa.Column("period_end", Instant, nullable=False),
    sa.Column("period", sa.Text, nullable=False),
    sa.Column("status", sa.Text, nullable=False),
    sa.Column("reason", sa.Text),
    sa.Column("digest", sa.Text, nullable=False),
    sa.Column("size", sa.Integer, nullable=False),
    sa.Column("parts", sa.Integer, nullable=False),
    sa.Column("final_at", Instant),
    sa.Column("revision", sa.BigInteger, nullable=False, index=True),
    sa.Column("cells", sa.Text, nullable=False),  # last, so that SQLite reads the others without it
)


_KEY = list(reports.primary_key)
_HEAD = [*reports.c[:-1], sa.literal_column("''", sa.Text)]

# Building these takes longer than running them.
_ABOUT = [reports.c[name] == sa.bindparam(name) for name in Subject._fields]
_DURING = [reports.c.period_start >= sa.bindparam("start"), reports.c.period_start < sa.bindparam("stop")]
_BETWEEN = {cells: sa.select(*(reports.c if cells else _HEAD)).where(*_ABOUT, *_DURING) for cells in (False, True)}
_AMONG = reports.c.period_start.in_(sa.bindparam("starts"))
_STARTING = {cells: sa.select(*(reports.c if cells else _HEAD)).where(*_ABOUT, _AMONG) for cells in (False, True)}
_FOLLOWS = sa.tuple_(*_KEY) > sa.tuple_(*(sa.bindparam(column.name, type_=column.type) for column in _KEY))
_NEXT_SUBJECT = sa.select(*_KEY[:4]).where(_FOLLOWS).order_by(*_KEY).limit(1)
_PROGRESS, _LABELS, _NOTES = map(sa.select, (reported_indicators, reported_labels, reported_notes))


def revision(connection: sa.Connection) -> int:
    """That of the latest change to any report, label or progress."""
    return last_number(connection, "revision")


def next_revision(connection: sa.Connection, now: int) -> int:
    """It follows the clock, so that it goes on rising after the store is restored from a backup."""
    value = max(revision(connection) + 1, now)
    put_rows(connection, counters, [("revision", value)])
    return value


def between(
    connection: sa.Connection, subject: Subject, start: int, stop: int, *, cells: bool = True
) -> dict[int, StoredReport]:
    """By start, those that start in that time, withdrawn ones included. Without `cells`, that field is empty."""
    rows = connection.execute(_BETWEEN[cells], subject._asdict() | {"start": start, "stop": stop}).all()
    return {row[4]: StoredReport._make(row) for row in rows}


def preceding(connection: sa.Connection, report: StoredReport) -> StoredReport | None:
    """The last of its subject that starts before it."""
    query = sa.select(reports).where(*about(reports, report.subject), reports.c.period_start < report.period_start)
    row = connection.execute(query.order_by(reports.c.period_start.desc()).limit(1)).first()
    return StoredReport._make(row) if row else None


def subjects(connection: sa.Connection, indicator: str | None = None) -> set[Subject]:
    """Those that have, or had, a report. It skips from one to the next, where DISTINCT would read every period."""
    found, last = set(), Subject(indicator or "")._asdict() | {"period_start": -_FAR}
    while (row := connection.execute(_NEXT_SUBJECT, last).first()) and indicator in (None, row.indicator):
        found.add(subject := Subject(*row))
        last = subject._asdict() | {"period_start": _FAR}
    return found


def since(connection: sa.Connection, after: int) -> Iterator[StoredReport]:
    """Those with a later revision. They are fetched as they are asked for."""
    later = sa.select(reports.c.revision).order_by(reports.c.revision).offset(_HEADS_AT_ONCE).limit(1)
    while after < _FAR:
        through = connection.scalar(later.where(reports.c.revision > after)) or _FAR
        these = (reports.c.revision > after, reports.c.revision <= through)
        # A server's cursor needs a transaction, and the driver does not know of the one that the store began.
        if connection.dialect.name == "sqlite":
            for rows in connection.execute(sa.select(reports).where(*these)).partitions(_ROWS_AT_ONCE // 10):
                yield from map(StoredReport._make, rows)
        else:
            heads = connection.execute(sa.select(*_HEAD).where(*these)).all()
            yield from whole(connection, list(map(StoredReport._make, heads)))
        after = through


def whole(connection: sa.Connection, heads: Sequence[StoredReport]) -> Iterator[StoredReport]:
    """The same reports with their cells, in no particular order, a few at a time."""
    for subject, theirs in groupby(sorted(heads), lambda head: head.subject):
        yield from starting_on(connection, subject, [head.period_start for head in theirs], cells=True)


def starting_on(
    connection: sa.Connection, subject: Subject, starts: Sequence[int], *, cells: bool = False
) -> Iterator[StoredReport]:
    for first in range(0, len(starts), _ROWS_AT_ONCE):
        these = subject._asdict() | {"starts": starts[first : first + _ROWS_AT_ONCE]}
        yield from map(StoredReport._make, connection.execute(_STARTING[cells], these))


def put(connection: sa.Connection, changed: Sequence[StoredReport], revision: int) -> None:
    put_rows(connection, reports, [(*report[:-2], revision, report.cells) for report in changed])


def revise(connection: sa.Connection, subject: Subject, start: int, stop: int, revision: int) -> None:
    """Has the reports that start in that time published again."""
    chosen = reports.update().where(*about(reports, subject), *starting(reports, start, stop))
    connection.execute(chosen, {"revision": revision})


def progress(connection: sa.Connection) -> dict[str, Progress]:
    """By indicator, for those that have been materialized."""
    return {row.indicator: Progress(*row) for row in connection.execute(_PROGRESS).all()}


def set_progress(connection: sa.Connection, reached: Sequence[Progress], indicators: Collection[str]) -> None:
    """Forgets that of any indicator which is not among `indicators`."""
    put_rows(connection, reported_indicators, reached)
    connection.execute(reported_indicators.delete().where(reported_indicators.c.indicator.not_in(indicators)))


def labels(connection: sa.Connection) -> dict[tuple[str, str], str]:
    """By breakdown and element."""
    return {(name, element): label for name, element, label in connection.execute(_LABELS).all()}


def set_labels(connection: sa.Connection, changed: Mapping[tuple[str, str], str | None]) -> None:
    """None removes a label."""
    put_rows(connection, reported_labels, [(*key, label) for key, label in changed.items() if label is not None])
    if gone := [{"name": name, "value": value} for (name, value), label in changed.items() if label is None]:
        these = {"breakdown": sa.bindparam("name", type_=sa.Text), "element": sa.bindparam("value", type_=sa.Text)}
        connection.execute(reported_labels.delete().filter_by(**these), gone)


def about(table: sa.Table, subject: Subject) -> list[sa.ColumnElement[bool]]:
    return [table.c[name] == value for name, value in subject._asdict().items()]


def starting(table: sa.Table, start: int, stop: int) -> list[sa.ColumnElement[bool]]:
    return [table.c.period_start >= start, table.c.period_start < stop]


def starting_at(
    connection: sa.Connection,
    starts: Mapping[int, Collection[str]],
    breakdowns: Collection[str],
    domains: Collection[str],
    *,
    cells: bool = True,
    largest: int | None = None,
) -> list[StoredReport]:
    """`starts` gives the indicators for each period's start. Pairs are left out, as are sizes above `largest`."""
    c = reports.c
    # Every column of the key is named, so that the length of the history costs nothing.
    query = sa.select(*c[:-1], c.cells if cells else sa.literal_column("''")).where(
        c.breakdown.in_(list(breakdowns)), c.second_breakdown == "", c.domain.in_(domains), c.status != WITHDRAWN
    )
    query = query if largest is None else query.where(c.size <= largest)
    return [
        StoredReport._make(row)
        for start, indicators in starts.items()
        for row in connection.execute(query.where(c.indicator.in_(indicators), c.period_start == start))
    ]


def labels_of(
    connection: sa.Connection, breakdowns: Collection[str], elements: Collection[str]
) -> dict[tuple[str, str], str]:
    """By breakdown and element."""
    c, storable = reported_labels.c, [element for element in elements if "\0" not in element]
    query = sa.select(reported_labels).where(c.breakdown.in_(breakdowns), c.element.in_(storable))
    return {(breakdown, element): label for breakdown, element, label in connection.execute(query)}


class Summary(NamedTuple):
    """Both are by the period's start."""

    sizes: dict[int, int]  # how many scores there are
    withheld: dict[int, list[tuple[str, str]]]  # indicators with their reasons


def summary(connection: sa.Connection, names: Collection[str], time: range, without: Collection[str]) -> Summary:
    """Groupings with a breakdown in `without` do not count."""
    c, found = reports.c, Summary({}, defaultdict(list))
    groupings = (c.breakdown.not_in(without), c.second_breakdown.not_in(without))
    chosen = (c.indicator.in_(names), *groupings, *starting(reports, time.start, time.stop))
    withheld = c.status == "withheld"
    query = sa.select(c.period_start, sa.func.sum(c.size), sa.func.count().filter(withheld)).where(*chosen)
    periods = connection.execute(query.group_by(c.period_start)).all()
    found.sizes.update((start, int(size)) for start, size, _ in periods)
    if any(count for *_, count in periods):
        columns = (c.period_start, c.indicator, c.reason)
        held_back = sa.select(*columns).distinct().where(*chosen, withheld).order_by(*columns)
        for start, name, reason in connection.execute(held_back):
            found.withheld[start].append((name, reason))
    return found


def notes(connection: sa.Connection) -> dict[str, list[str]]:
    """By indicator, for those that have any."""
    return {name: lines.split("\n") for name, lines in connection.execute(_NOTES)}


def put_notes(connection: sa.Connection, changed: Mapping[str, Sequence[str]], revision: int) -> None:
    """The reports of periods that are still live carry the notes, so those are published again."""
    for name, lines in changed.items():
        connection.execute(reported_notes.delete().filter_by(indicator=name))
        if lines:
            connection.execute(reported_notes.insert().values(indicator=name, notes="\n".join(lines)))
        connection.execute(reports.update().filter_by(indicator=name, final_at=None).values(revision=revision))
