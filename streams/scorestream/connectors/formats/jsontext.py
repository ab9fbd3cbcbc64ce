"""Parses JSON texts into columns, with a row for each text even if some are invalid."""

import json
from collections.abc import Mapping
from functools import cache
from typing import Any

import orjson
import polars as pl

from scorestream.connectors.formats.faults import MAX_DEPTH

Schema = Mapping[str, pl.DataType]

_PIECE = 6_400  # small enough to stay in the cache, and to be looked through when one text is bad


def parse(texts: pl.Series, schema: Schema) -> tuple[pl.DataFrame, dict[int, str]]:
    """A row for each text, and what is wrong with the texts whose rows are null, by position.

    Each text starts with `{` and has no line feed. Any value can be read as a string; a value that is not the
    struct or list asked for is null.
    """
    errors: dict[int, str] = {}
    pieces = []
    for start in range(0, len(texts), _PIECE):
        piece = texts.slice(start, _PIECE)
        try:
            pieces.append(_read(piece, schema))
        except pl.exceptions.ComputeError:
            pieces.append(_read_or_halve(_without_invalid(piece, start, errors), schema, start, errors))
    return pl.concat(pieces, rechunk=True) if pieces else pl.DataFrame(schema=schema), errors


def loads_exactly(text: str) -> Any:
    """With each number as an `orjson.Fragment`, so that its digits stay as they are when it is written again."""
    return json.loads(text, parse_float=orjson.Fragment, parse_int=orjson.Fragment, parse_constant=orjson.Fragment)


def dumps_exactly(value: Any) -> bytes:
    """The text of what `loads_exactly` gave."""
    try:
        # A copy, because orjson's own result keeps kilobytes of spare room, which a batch would multiply.
        return bytes(memoryview(orjson.dumps(value)))
    except orjson.JSONEncodeError:  # it has half of a surrogate pair, or is nested deeper than orjson writes
        if isinstance(value, dict):
            return b"{%b}" % b",".join(dumps_exactly(name) + b":" + dumps_exactly(one) for name, one in value.items())
        return b"[%b]" % b",".join(map(dumps_exactly, value)) if isinstance(value, list) else json.dumps(value).encode()


def number_text(value: Any) -> str:
    """The digits of a number that `loads_exactly` gave, or of one in a string."""
    return value if isinstance(value, str) else dumps_exactly(value).decode()


def opens_with(texts: pl.Series, start: str) -> pl.Series:
    """As `str.starts_with`, but several times as quick: a comparison mostly needs only what Polars holds inline."""
    first, past = _bounds(start)
    return (texts >= first) & (texts < past)


def count_opening_with(texts: pl.Series, start: str) -> int:
    """How many `opens_with` holds for. It is quicker still if no text reaches `start`."""
    first, past = _bounds(start)
    from_start = int((texts >= first).sum())
    return from_start and from_start - int((texts >= past).sum())


@cache
def _bounds(start: str) -> tuple[pl.Series, pl.Series]:
    return pl.Series([start]), pl.Series([start[:-1] + chr(ord(start[-1]) + 1)])


def _read(texts: pl.Series, schema: Schema) -> pl.DataFrame:
    lines = texts.str.join("\n").cast(pl.Binary).item()
    return pl.read_ndjson(lines, schema=dict(schema), ignore_errors=True)


def _without_invalid(texts: pl.Series, start: int, errors: dict[int, str]) -> pl.Series:
    """Polars does not say which line is bad; orjson finds them all in one pass."""
    checked = texts.to_list()
    for position, text in enumerate(checked):
        try:
            orjson.loads(text)
        except orjson.JSONDecodeError as error:
            if "surrogate" not in error.msg:  # Polars reads these, and a text's fate must not rest on its neighbours
                errors[start + position] = _worded(f"{error.msg} at character {error.pos + 1}")
                checked[position] = "{}"
    return pl.Series(checked)


def _read_or_halve(texts: pl.Series, schema: Schema, start: int, errors: dict[int, str]) -> pl.DataFrame:
    """For the little that only Polars refuses, such as an integer of forty digits."""
    try:
        return _read(texts, schema)
    except pl.exceptions.ComputeError as error:
        if len(texts) == 1:
            errors[start] = _worded(str(error).splitlines()[0])
            return pl.DataFrame(schema=schema).clear(1)
    half = len(texts) // 2
    first = _read_or_halve(texts[:half], schema, start, errors)
    return first.vstack(_read_or_halve(texts[half:], schema, start + half, errors))


def _worded(error: str) -> str:
    if "depth" in error.lower() or "recursion" in error:
        return f"it is nested more than {MAX_DEPTH} levels deep"
    return f"it is not valid JSON: {error}"
