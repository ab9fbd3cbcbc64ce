"""Dead letters: the messages and rows that could not be read, once each, with their original bytes."""

from base64 import b64decode, b64encode
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from scorestream.connectors.formats.batches import Rejected
from scorestream.storage.inputs import inputs
from scorestream.storage.schema import Instant, metadata
from scorestream.storage.statements import upsert

dead_letters = sa.Table(
    "dead_letters",
    metadata,
    sa.Column("table_name", sa.Text, primary_key=True),
    sa.Column("log", sa.Integer, sa.ForeignKey(inputs.c.id), primary_key=True),
    sa.Column("offset", sa.BigInteger, primary_key=True),
    sa.Column("message_time", Instant, nullable=False),
    sa.Column("rejected_at", Instant, nullable=False),
    sa.Column("cause", sa.Text, nullable=False),
    sa.Column("reason", sa.Text, nullable=False),
    sa.Column("published", sa.Boolean, nullable=False, default=False, index=True),
    sa.Column("key", sa.LargeBinary),
    sa.Column("headers", sa.JSON),  # names with their values in Base64
    sa.Column("value", sa.LargeBinary),
    sa.Column("counted", sa.Boolean, nullable=False, server_default=sa.false()),
    sa.Column("dismissed", sa.Boolean, nullable=False, server_default=sa.false()),
    sa.Index(None, "table_name", "rejected_at"),
    sa.Index(None, "dismissed", "counted", "table_name", "cause"),  # every read of scores counts these
)


InputOffset = tuple[int, int]  # input and offset

_LETTERS_AT_ONCE = 1000

_MOST_LETTERS, _MOST_BYTES = 1_000, 32 << 20
_KEY = list(dead_letters.primary_key)


@dataclass(frozen=True)
class Letter:
    table: str
    input: int
    offset: int  # or the line of a file
    origin: str  # the topic or file
    partition: int | None  # None for a file
    rejected_at: int
    cause: str
    reason: str
    counted: bool = False  # the change counts, and only a value in it is unknown
    dismissed: bool = False

    @property
    def id(self) -> str:
        """Unique within its table."""
        return f"{self.input}:{self.offset}"


@dataclass(frozen=True)
class LetterGroup:
    table: str
    cause: str
    count: int
    first_at: int
    last_at: int
    example: str  # one letter's reason


def add(connection: sa.Connection, table: str, rejected: Sequence[Rejected], now: int) -> None:
    rows = [
        {
            "table_name": table,
            "log": letter.input,
            "offset": letter.offset,
            "message_time": letter.time,
            "rejected_at": now,
            **_words(letter),
            **_message(letter),
        }
        for letter in rejected
    ]
    if rows:
        connection.execute(upsert(connection, dead_letters).on_conflict_do_nothing(), rows)


def unheard_of(connection: sa.Connection, table: str, rejected: Sequence[Rejected]) -> list[Rejected]:
    """Those that are not dead letters yet, as they are when an input is read again."""
    if not rejected:
        return []
    near = _around(table, [(letter.input, letter.offset) for letter in rejected])
    query = sa.select(dead_letters.c.log, dead_letters.c.offset).where(*near)
    known = {tuple(row) for row in connection.execute(query)}
    return [letter for letter in rejected if (letter.input, letter.offset) not in known]


def count(connection: sa.Connection, table: str, since: int = 0, **equal: object) -> int:
    query = sa.select(sa.func.count()).where(dead_letters.c.table_name == table, dead_letters.c.rejected_at >= since)
    return connection.execute(query.where(*_matching(equal))).scalar_one()


def uncounted(connection: sa.Connection) -> Counter[tuple[str, bool]]:
    """How many are missing from the scores and not dismissed, by table and by whether a script gave them."""
    c, found = dead_letters.c, Counter[tuple[str, bool]]()
    query = sa.select(c.table_name, c.cause, sa.func.count()).where(*_matching({"dismissed": False, "counted": False}))
    for table, cause, number in connection.execute(query.group_by(c.table_name, c.cause)):
        found[table, cause == "script"] += number
    return found


def count_of_cause(connection: sa.Connection, cause: str, since: int) -> int:
    query = sa.select(sa.func.count()).where(dead_letters.c.cause == cause, dead_letters.c.rejected_at >= since)
    return connection.execute(query).scalar_one()


def latest(connection: sa.Connection, limit: int | None, skip: int = 0, **equal: object) -> list[Letter]:
    """Newest first. `equal` gives columns with the values that they must have; None stands for any."""
    c = dead_letters.c
    columns = (c.table_name, c.log, c.offset, inputs.c.name, inputs.c.partition, c.rejected_at, c.cause, c.reason)
    query = (
        sa.select(*columns).add_columns(c.counted, c.dismissed).join_from(dead_letters, inputs).where(*_matching(equal))
    )
    query = query.order_by(c.rejected_at.desc(), c.table_name, c.log, c.offset).limit(limit).offset(skip)
    return [Letter(*row) for row in connection.execute(query)]


def groups(connection: sa.Connection, **equal: object) -> list[LetterGroup]:
    """By table and cause, the largest first."""
    c = dead_letters.c
    figures = (sa.func.count(), sa.func.min(c.rejected_at), sa.func.max(c.rejected_at), sa.func.min(c.reason))
    query = sa.select(c.table_name, c.cause, *figures).where(*_matching(equal)).group_by(c.table_name, c.cause)
    return [LetterGroup(*row) for row in connection.execute(query.order_by(figures[0].desc(), c.table_name, c.cause))]


def offsets(connection: sa.Connection, table: str, **equal: object) -> list[InputOffset]:
    """Of the letters that hold a message. One that a script gave is about a version that is kept."""
    c = dead_letters.c
    query = sa.select(c.log, c.offset).where(c.table_name == table, c.cause != "script", *_matching(equal))
    query = query.order_by(c.log, c.offset)
    return [(input_id, offset) for input_id, offset in connection.execute(query)]


def offsets_where(
    connection: sa.Connection, table: str, holds: Callable[[bytes | None, bytes | None], bool]
) -> list[InputOffset]:
    """Of the letters whose key and value meet the test."""
    c = dead_letters.c
    query = sa.select(c.log, c.offset, c.key, c.value).where(c.table_name == table)
    return [(input_id, offset) for input_id, offset, key, value in connection.execute(query) if holds(key, value)]


def originals(connection: sa.Connection, table: str, wanted: Collection[InputOffset]) -> list[Rejected]:
    query = sa.select(dead_letters).where(*_at(table, wanted)).order_by(dead_letters.c.log, dead_letters.c.offset)
    return [
        Rejected(
            *(row.log, row.offset, row.message_time, row.cause, row.reason, row.value, row.key),
            [(name, value if value is None else b64decode(value)) for name, value in row.headers or ()],
            row.counted,
        )
        for row in connection.execute(query)
    ]


def counted_at(connection: sa.Connection, table: str, wanted: Collection[InputOffset]) -> dict[InputOffset, bool]:
    """For each of those letters that is still there, whether its change counts."""
    query = sa.select(*dead_letters.c["log", "offset", "counted"]).where(*_at(table, wanted))
    return {(input_id, offset): counted for input_id, offset, counted in connection.execute(query)}


def reword(connection: sa.Connection, table: str, rejected: Sequence[Rejected]) -> None:
    """The letters were rejected again, perhaps for other reasons."""
    c = dead_letters.c
    one = dead_letters.update().where(
        c.table_name == table, c.log == sa.bindparam("of"), c.offset == sa.bindparam("at")
    )
    if rejected:
        connection.execute(one, [{"of": letter.input, "at": letter.offset, **_words(letter)} for letter in rejected])


def rewrite(connection: sa.Connection, table: str, letter: Rejected) -> None:
    """Replaces the letter's message and reason, and has it published again."""
    one = dead_letters.update().filter_by(table_name=table, log=letter.input, offset=letter.offset)
    connection.execute(one.values(published=False, **_words(letter), **_message(letter)))


def dismiss(connection: sa.Connection, **equal: object) -> int:
    """How many had not been dismissed before."""
    chosen = dead_letters.update().where(*_matching(equal | {"dismissed": False}))
    return connection.execute(chosen.values(dismissed=True)).rowcount


def remove(connection: sa.Connection, table: str, gone: Sequence[InputOffset]) -> None:
    for start in range(0, len(gone), _LETTERS_AT_ONCE):
        connection.execute(dead_letters.delete().where(*_at(table, gone[start : start + _LETTERS_AT_ONCE])))


def remove_inputs(connection: sa.Connection, table: str, gone: Collection[int]) -> None:
    connection.execute(dead_letters.delete().filter_by(table_name=table).where(dead_letters.c.log.in_(gone)))


def _words(letter: Rejected) -> dict[str, object]:
    reason = letter.reason.replace("\0", "\\0")  # PostgreSQL has no NUL
    return {"cause": letter.cause, "reason": reason, "counted": letter.counted}


def _message(letter: Rejected) -> dict[str, object]:
    headers = [(name, value if value is None else b64encode(value).decode()) for name, value in letter.headers or ()]
    return {"key": letter.key, "headers": headers, "value": letter.value}


def _at(table: str, wanted: Collection[InputOffset]) -> tuple[Any, ...]:
    # By the pairs alone, SQLite would read all of the table's letters.
    return *_around(table, wanted), sa.tuple_(dead_letters.c.log, dead_letters.c.offset).in_(wanted)


def _around(table: str, wanted: Collection[InputOffset]) -> tuple[Any, ...]:
    """Ranges of the primary key that hold those offsets."""
    c, offsets = dead_letters.c, [offset for _, offset in wanted] or [0]
    return (
        c.table_name == table,
        c.log.in_({input_id for input_id, _ in wanted}),
        c.offset.between(min(offsets), max(offsets)),
    )


def _matching(equal: dict[str, object]) -> list[Any]:
    return [dead_letters.c[name] == value for name, value in equal.items() if value is not None]


def any_unpublished(connection: sa.Connection) -> bool:
    return bool(connection.scalar(sa.select(sa.exists().where(dead_letters.c.published == sa.false()))))


def unpublished(connection: sa.Connection) -> Sequence[sa.Row[Any]]:
    """Some of them, if there are any: with their own columns, and the input's `identity`, `name` and `partition`."""
    sizes = sa.select(sa.func.length(dead_letters.c.value), *_KEY).where(dead_letters.c.published == sa.false())
    chosen, total = [], 0
    for size, *key in connection.execute(sizes.limit(_MOST_LETTERS)).all():
        if total < _MOST_BYTES:
            chosen.append(tuple(key))
            total += size or 0
    if not chosen:
        return []
    query = sa.select(dead_letters, *inputs.c["identity", "name", "partition"]).join_from(dead_letters, inputs)
    return connection.execute(query.where(sa.tuple_(*_KEY).in_(chosen)).order_by(*_KEY)).all()
