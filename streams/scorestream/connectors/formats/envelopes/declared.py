"""Reads an envelope by the paths of its members: one that a table declares, and most of the named ones."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import cache, partial, reduce
from typing import Any

import polars as pl

from scorestream.connectors.formats.documents import INDEX, Documents
from scorestream.connectors.formats.envelopes.base import (
    GIVEN_KEY,
    LETTERS,
    NEW,
    NOTHING,
    OLD,
    OPERATION,
    ORIGIN,
    TEXT,
    WHEN,
    Envelope,
    Readable,
    Request,
    change_columns,
)
from scorestream.connectors.formats.envelopes.plain import with_bare_records
from scorestream.connectors.formats.faults import BAD_ENVELOPE, shown
from scorestream.connectors.formats.nested import crossing_pattern, held
from scorestream.engine.versions import POSITION
from scorestream.model.definitions.table import DeclaredEnvelope, TimeUnit

Route = tuple[str, ...]

WITHOUT_ENVELOPE = pl.all_horizontal(pl.col(NEW, OLD, OPERATION).is_null())

_LETTERS = {"creates": "c", "updates": "u", "snapshots": "r", "deletes": "d", "truncates": "t", "skips": "m"}


def by_paths(
    spec: DeclaredEnvelope,
    open: Callable[..., pl.DataFrame],
    kinds: Mapping[str, int],
    unit: TimeUnit | None = None,
    *,
    more: tuple[str, ...] = (),
    **traits: Any,
) -> Envelope:
    """`more` are the paths that `open` reads beside those of `spec`."""
    nests, olds = ((path,) if path else () for path in (spec.row, spec.old_row))
    return replace(Envelope(open, {**LETTERS, **kinds}, unit, nests, (*spec.paths, *more), olds=olds), **traits)


@cache
def declared(spec: DeclaredEnvelope) -> Envelope:
    return by_paths(spec, partial(_open, spec), {}, in_rows=not spec.row, translate=partial(_translate, spec))


def read_members(source: Readable, request: Request, spec: DeclaredEnvelope, *more: str) -> pl.DataFrame:
    """INDEX, the rows, the envelope's members as the feed wrote them, and a column for each path in `more`."""
    wanted: list[tuple[Route, pl.DataType]] = []

    def member(route: Route, dtype: pl.DataType = TEXT) -> pl.Expr:
        if (route, dtype) not in wanted:
            wanted.append((route, dtype))
        return pl.col(str(wanted.index((route, dtype))))

    def row(path: str, schema: Mapping[str, pl.DataType]) -> pl.Expr:
        return member(tuple(path.split(".")), pl.Struct(schema))

    def first(*paths: str | None) -> pl.Expr:
        """As for a field, a dotted name may be a member's own."""
        routes = (route for path in paths if path for route in dict.fromkeys([(path,), tuple(path.split("."))]))
        return pl.coalesce(*map(member, routes), NOTHING)

    own = (member((name,), dtype).alias(name) for name, dtype in request.new.items())
    names = [first(path) for path in spec.table] if request.table.upstream_table else []
    columns = {
        NEW: row(spec.row, request.new) if spec.row else pl.struct(own),
        OLD: row(spec.old_row, request.old) if spec.old_row else pl.lit(None, pl.Struct(request.old)),
        OPERATION: first(spec.operation),
        WHEN: first(*spec.time),
        POSITION: first(*spec.position),
        ORIGIN: pl.concat_str(names, separator=".", ignore_nulls=True) if names else NOTHING,
        **({GIVEN_KEY: first(*spec.key)} if spec.key else {}),
        **{path: first(path) for path in more},
    }
    return _read(source, dict(enumerate(wanted))).select(INDEX, **columns)


def as_changes(frame: pl.DataFrame, request: Request, *, event: bool, partial: bool = False) -> pl.DataFrame:
    """What `Envelope.open` gives, from what `read_members` gave."""
    columns = change_columns(
        request,
        pl.col(OPERATION),
        pl.col(NEW),
        pl.col(OLD),
        when=pl.col(WHEN),
        position=pl.col(POSITION),
        origin=[pl.col(ORIGIN)],
        partial=pl.lit(partial),
        event=pl.lit(True) if event else None,
    )
    return frame.select(*columns, *([GIVEN_KEY] if GIVEN_KEY in frame else []))


def _read(source: Readable, wanted: dict[int, tuple[Route, pl.DataType]]) -> pl.DataFrame:
    """A column for each, under its number. One pass reads a member in one way, so those that overlap take several."""
    now: dict[int, tuple[Route, pl.DataType]] = {}
    for number, (route, dtype) in wanted.items():
        if not any(route[: len(other)] == other[: len(route)] for other, _ in now.values()):
            now[number] = route, dtype
    frame = source.read(_schema(list(now.values()))).select(
        INDEX,
        *(
            reduce(lambda parent, name: parent.struct.field(name), route[1:], pl.col(route[0])).alias(str(number))
            for number, (route, _) in now.items()
        ),
    )
    later = {number: member for number, member in wanted.items() if number not in now}
    return frame.hstack(_read(source, later).drop(INDEX)) if later else frame


def _schema(members: list[tuple[Route, pl.DataType]]) -> dict[str, pl.DataType]:
    def inside(name: str) -> pl.DataType:
        return pl.Struct(_schema([(route[1:], dtype) for route, dtype in members if route[0] == name]))

    return {name: inside(name) if rest else dtype for (name, *rest), dtype in members}


def _open(spec: DeclaredEnvelope, source: Readable, request: Request) -> pl.DataFrame:
    frame = read_members(source, request, spec)
    words = {word.lower(): _LETTERS[name] for name, words in spec.operations.items() for word in words}
    word, position = pl.col(OPERATION), pl.col(POSITION)
    letter = word.str.to_lowercase().replace_strict(words, default=None if spec.updates else "u", return_dtype=TEXT)
    # Where the row is the message itself, nothing tells one without an operation from a file's row.
    letter = pl.when(word.is_not_null()).then(letter).otherwise(NOTHING if spec.row and spec.operation else pl.lit("u"))
    # A file's row may have a column that is named as the operation is, but it has no word from the lists and no time.
    namesake = ~word.str.to_lowercase().is_in(list(words)) & pl.col(WHEN).is_null() & bool(spec.time)
    bare = pl.all_horizontal(pl.col(NEW, OLD).is_null()) & (word.is_null() | namesake) & bool(spec.row)
    unknown = letter.is_null() & ~bare
    misplaced = position.is_not_null() & position.cast(pl.Int64, strict=False).is_null() & (letter != "m")
    for index, text in frame.filter(unknown).select(INDEX, word).iter_rows():
        reason = f"its operation, {shown(text)}, is in none of the envelope's lists" if text else None
        source.faults.add(index, BAD_ENVELOPE, reason or f"it has no operation at {spec.operation}")
    for index, text in frame.filter(misplaced & ~bare).select(INDEX, position).iter_rows():
        source.faults.add(index, BAD_ENVELOPE, f"its position, {shown(text)}, is not a whole number of 63 bits")
    lettered = frame.with_columns(letter.fill_null("m").alias(OPERATION))
    changes = as_changes(lettered, request, event=bool(spec.position or spec.snapshots))
    return with_bare_records(changes, frame.filter(bare), source, request) if isinstance(source, Documents) else changes


def _translate(spec: DeclaredEnvelope, documents: Documents, _: Collection[str]) -> Documents:
    """Parses the JSON held as text on the envelope's paths, and makes a message of each row in an array of them."""
    rows = [path for path in (spec.row, spec.old_row) if path]
    holders = [*rows, *(parent for path in spec.paths if (parent := path.rpartition(".")[0]))]

    def translated(message: dict[str, Any]) -> list[dict[str, Any]]:
        for path in holders:
            _parse_along(message, path.split("."))
        return _one_a_row(message, spec.row.split(".")) if spec.row else [message]

    return documents.translated(crossing_pattern(holders), translated) if holders else documents


def _parse_along(holder: Any, names: list[str]) -> None:
    if names and isinstance(holder, dict) and names[0] in holder:
        holder[names[0]] = held(holder[names[0]])
        _parse_along(holder[names[0]], names[1:])


def _one_a_row(holder: Any, names: list[str]) -> list[Any]:
    if not names:
        return holder if isinstance(holder, list) else [holder]
    if not isinstance(holder, dict) or names[0] not in holder:
        return [holder]
    return [holder | {names[0]: inner} for inner in _one_a_row(holder[names[0]], names[1:])]
