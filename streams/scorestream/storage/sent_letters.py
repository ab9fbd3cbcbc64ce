"""The keys under which dead letters were sent to their topic, so that each can be withdrawn when its letter goes."""

from collections.abc import Collection, Sequence

import sqlalchemy as sa

from scorestream.storage.dead_letters import InputOffset, dead_letters
from scorestream.storage.schema import metadata
from scorestream.storage.statements import put_rows

LetterId = tuple[str, int, int]  # table, input and offset

# However a letter is deleted, the database empties the reference to it.
sent_letters = sa.Table(
    "sent_letters",
    metadata,
    sa.Column("key", sa.Text, primary_key=True),
    sa.Column("letter_table", sa.Text),
    sa.Column("log", sa.Integer),
    sa.Column("offset", sa.BigInteger),
    sa.ForeignKeyConstraint(
        ["letter_table", "log", "offset"],
        list(dead_letters.primary_key),
        "fk_sent_letters_letter",
        ondelete="SET NULL",
        onupdate="CASCADE",
    ),
    sa.Index(None, "letter_table", "log", "offset"),
)
_C = sent_letters.c
_LETTER = _C["letter_table", "log", "offset"]
_AT_ONCE = 1_000


def add(connection: sa.Connection, keys: Sequence[tuple[str, LetterId]]) -> None:
    """Before they are sent, so that no crash leaves a message that the store does not know of."""
    put_rows(connection, sent_letters, [(key, *letter) for key, letter in keys])


def acknowledge(connection: sa.Connection, letters: Collection[LetterId]) -> None:
    """Marks the letters as published, but for those that were replaced while they were being sent."""
    current = sa.select(*_LETTER).where(sa.tuple_(*_LETTER).in_(letters))
    sent = dead_letters.update().where(sa.tuple_(*dead_letters.primary_key).in_(current))
    connection.execute(sent, {"published": True})


def detach(connection: sa.Connection, table: str, letter: InputOffset) -> None:
    """Has the letter's messages withdrawn, though the letter stays."""
    sent = sent_letters.update().filter_by(letter_table=table, log=letter[0], offset=letter[1])
    connection.execute(sent.values(letter_table=None))


def orphaned(connection: sa.Connection) -> Sequence[str]:
    """Some of the keys whose letters are gone, if there are any."""
    return connection.scalars(sa.select(_C.key).where(_C.letter_table.is_(None)).limit(_AT_ONCE)).all()


def remove(connection: sa.Connection, keys: Collection[str]) -> None:
    connection.execute(sent_letters.delete().where(_C.key.in_(keys), _C.letter_table.is_(None)))
