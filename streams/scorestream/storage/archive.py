"""The archive: all that arrived for a table, as it came. Versions are made from it, and no edit changes it."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import orjson
import sqlalchemy as sa

from scorestream.engine.ranges import merged
from scorestream.storage.frames import Packed
from scorestream.storage.schema import metadata, next_number

# Whole messages, a file's rows, the messages that were dead letters, or only the typed fields that a stream kept.
Kind = Literal["messages", "rows", "letters", "versions"]
Spans = Mapping[int, list[range]]  # offsets, by input

forms = sa.Table(
    "archive_forms",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("table_name", sa.Text, nullable=False),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("settings", sa.JSON, nullable=False),
)

spans = sa.Table(
    "archive_spans",
    metadata,
    sa.Column("form", sa.Integer, sa.ForeignKey(forms.c.id, ondelete="CASCADE"), primary_key=True),
    sa.Column("log", sa.Integer, primary_key=True),
    sa.Column("start", sa.BigInteger, primary_key=True),
    sa.Column("stop", sa.BigInteger, nullable=False),
)

SMALL_BYTES = 250_000  # a migration has this number too
_IS_SMALL = sa.text(f"file IS NULL AND length(data) <= {SMALL_BYTES}")

blocks = sa.Table(
    "archive",
    metadata,
    sa.Column("form", sa.Integer, sa.ForeignKey(forms.c.id, ondelete="CASCADE"), primary_key=True),
    sa.Column("number", sa.BigInteger, primary_key=True),
    sa.Column("file", sa.Integer),
    sa.Column("rows", sa.Integer, nullable=False),
    sa.Column("data", sa.LargeBinary, nullable=False),
    sa.Index("ix_archive_small", "form", "number", sqlite_where=_IS_SMALL, postgresql_where=_IS_SMALL),
)

_SPANS = sa.select(spans.c.log, spans.c.start, spans.c.stop).where(spans.c.form == sa.bindparam("form"))
_SPANS_AMONG = _SPANS.where(spans.c.log.in_(sa.bindparam("inputs")))
_SPAN = [spans.c[name] == sa.bindparam(f"its_{name}") for name in ("form", "log", "start")]
_EXTEND, _REMOVE, _ADD_BLOCK = spans.update().where(*_SPAN), spans.delete().where(*_SPAN), blocks.insert()
_BLOCK = [column == sa.bindparam(column.name) for column in blocks.primary_key]
_DATA, _REMOVE_BLOCK = sa.select(blocks.c.data).where(*_BLOCK), blocks.delete().where(*_BLOCK)
_SMALL = sa.select(*blocks.c["form", "number", "file", "rows"]).where(_IS_SMALL).order_by(*blocks.primary_key)


@dataclass(frozen=True)
class Form:
    """One way in which a table's input was archived. It holds each offset at most once; another may hold it too."""

    id: int
    kind: Kind
    settings: dict[str, Any]  # what it takes to read the blocks, and what they were made without


class Block(NamedTuple):
    form: int
    number: int  # in the order of writing, across all forms
    file: int | None  # the input, where all its rows are one file's own records
    rows: int


def forms_of(connection: sa.Connection, table: str) -> list[Form]:
    query = sa.select(forms.c.id, forms.c.kind, forms.c.settings).filter_by(table_name=table).order_by(forms.c.id)
    return [Form(*row) for row in connection.execute(query)]


def form_for(connection: sa.Connection, table: str, kind: Kind, settings: Mapping[str, Any]) -> Form:
    """It is added if it is new."""
    stored = orjson.loads(orjson.dumps(settings))
    for form in forms_of(connection, table):
        if (form.kind, form.settings) == (kind, stored):
            return form
    form = Form(next_number(connection, "archive form"), kind, stored)
    connection.execute(forms.insert(), {"table_name": table, **vars(form)})
    return form


def update_form(connection: sa.Connection, form: int, settings: Mapping[str, Any]) -> None:
    connection.execute(forms.update().filter_by(id=form).values(settings=settings))


def spans_of(connection: sa.Connection, form: int, among: Collection[int] | None = None) -> Spans:
    """The offsets that were offered to the form, in order, also those that had no message or have been erased."""
    found: dict[int, list[range]] = {}
    query, named = (_SPANS, {}) if among is None else (_SPANS_AMONG, {"inputs": list(among)})
    for input_id, start, stop in sorted(connection.execute(query, {"form": form, **named})):
        found.setdefault(input_id, []).append(range(start, stop))
    return found


def cover(connection: sa.Connection, form: int, held: Spans, offered: Mapping[int, range]) -> None:
    """Adds the offered offsets to those `held`, as `spans_of` gave them."""
    removed, extended, added = (list[dict[str, int]]() for _ in range(3))
    for input_id, new in offered.items():
        old = {span.start: span.stop for span in held.get(input_id, ())}
        ours = {"its_form": form, "its_log": input_id}
        for span in merged([*held.get(input_id, ()), new]):
            if (stop := old.pop(span.start, None)) is None:
                added.append({"form": form, "log": input_id, "start": span.start, "stop": span.stop})
            elif stop != span.stop:  # the usual case, which leaves the index's page alone
                extended.append(ours | {"its_start": span.start, "stop": span.stop})
        removed += (ours | {"its_start": start} for start in old)
    for statement, rows in ((_REMOVE, removed), (_EXTEND, extended), (spans.insert(), added)):
        if rows:
            connection.execute(statement, rows)


def add(connection: sa.Connection, form: int, file: int | None, packed: Packed) -> None:
    number = next_number(connection, "archive block")
    connection.execute(_ADD_BLOCK, {"form": form, "number": number, "file": file, **packed._asdict()})


def blocks_of(connection: sa.Connection, among: Iterable[int]) -> list[Block]:
    """Of those forms, in order."""
    query = sa.select(*blocks.c["form", "number", "file", "rows"]).where(blocks.c.form.in_(among))
    return [Block(*row) for row in connection.execute(query.order_by(blocks.c.number))]


def data_of(connection: sa.Connection, block: Block) -> bytes:
    return bytes(connection.execute(_DATA, {"form": block.form, "number": block.number}).scalar_one())


def find_data(connection: sa.Connection, form: int, number: int) -> bytes | None:
    data: bytes | None = connection.scalar(_DATA, {"form": form, "number": number})
    return data


def small_blocks(connection: sa.Connection) -> list[Block]:
    """Those of topics that have at most SMALL_BYTES, by form and in order."""
    return list(map(Block._make, connection.execute(_SMALL).all()))


def kind_of(connection: sa.Connection, form: int) -> Kind:
    kind: Kind = connection.execute(sa.select(forms.c.kind).filter_by(id=form)).scalar_one()
    return kind


def replace(connection: sa.Connection, old: Mapping[Block, bytes], new: Packed) -> bool:
    """Puts one block, or none if it is empty, in place of some of a form. False if their data has changed since."""
    if any(find_data(connection, block.form, block.number) != data for block, data in old.items()):
        return False
    connection.execute(_REMOVE_BLOCK, [{"form": block.form, "number": block.number} for block in old])
    if new.rows:
        connection.execute(blocks.insert(), max(old)._asdict() | new._asdict())
    return True
