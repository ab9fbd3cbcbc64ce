"""A report's scores as text, which both the topic's messages and the SQL views take as it is.

The text is a JSON array of parts, one a line. A total's part is its value. With one breakdown a part maps elements to
values, and with two it maps elements to such maps. Unmatched is the empty text. Equal scores give equal text.
"""

import zlib
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

import orjson
import polars as pl

from scorestream.engine.plan import PERIOD
from scorestream.engine.totals import VALUE

EMPTY = "[]"
PART_BYTES = 500_000  # with the longest cell on top, this stays under the megabyte that Kafka takes by default

Elements = tuple[str, ...]
Score = float | None | Literal[False]  # False where the cell does not exist


class Change(NamedTuple):
    elements: Elements
    before: Score
    after: Score


def encode(scores: pl.DataFrame, dimensions: Sequence[str]) -> dict[int, tuple[str, int]]:
    """By period, the text and the number of its scores."""
    if scores.is_empty():
        return {}
    if not dimensions:
        return {at: (f"[{value}]", 1) for at, value in zip(scores[PERIOD], _numbers(scores[VALUE]), strict=True)}
    ranks, names = zip(*(_ranked(scores[name]) for name in dimensions), strict=True)
    # One integer sorts several times as fast as the columns that it is made of.
    place = scores[PERIOD].cast(pl.Int64) - scores[PERIOD].min()
    for rank, known in zip(ranks, names, strict=True):
        place = place * len(known) + rank
    order = place.arg_sort()
    periods, ranks = scores[PERIOD].gather(order), tuple(rank.gather(order) for rank in ranks)
    keys = [known.gather(rank) for rank, known in zip(ranks, names, strict=True)]
    cells = pl.DataFrame({PERIOD: periods, "rank": ranks[0], "outer": keys[0], "inner": keys[-1]})
    cells = cells.with_columns(_numbers(scores[VALUE].gather(order)))
    sizes = periods.rle().struct.unnest()
    longest = sum(int(known.str.len_bytes().to_numpy().max()) for known in names) + 30
    texts = _joined(cells, len(dimensions) == 2, may_be_large=sizes["len"].to_numpy().max() * longest > PART_BYTES)
    return {at: (text, size) for (size, at), text in zip(sizes.iter_rows(), texts, strict=True)}


def parts(text: str) -> list[str]:
    return text[1:-1].split(",\n") if text != EMPTY else []


def decode(text: str) -> dict[Elements, float | None]:
    return {elements: value for part in orjson.loads(text) for elements, value in _flattened(part, ())}


def differences(before: str, after: str) -> list[Change]:
    if before == after:
        return []
    old, new = orjson.loads(before), orjson.loads(after)
    if len(old) == len(new) == 1 and isinstance(old[0], dict):
        # Most of a restated report is as it was, and whole maps are compared without a step of Python for each cell.
        same = {key for key, value in old[0].items() if new[0].get(key, False) is not False and new[0][key] == value}
        old, new = ([{key: value for key, value in part.items() if key not in same}] for (part,) in (old, new))
    was, now = ({cell for part in side for cell in _flattened(part, ())} for side in (old, new))
    gone, come = dict(was - now), dict(now - was)
    return [Change(key, gone.get(key, False), come.get(key, False)) for key in sorted(gone.keys() | come.keys())]


def pack(changes: Sequence[Change]) -> bytes:
    return zlib.compress(orjson.dumps(changes, default=tuple), 1)


def unpack(data: bytes) -> list[Change]:
    return [Change(tuple(elements), before, after) for elements, before, after in orjson.loads(zlib.decompress(data))]


def _flattened(part: Any, above: Elements) -> Iterator[tuple[Elements, float | None]]:
    if isinstance(part, dict):
        for element, below in part.items():
            yield from _flattened(below, (*above, element))
    else:
        yield above, None if part is None else float(part)


def _ranked(elements: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Each element's place among the distinct ones, and those as JSON keys."""
    known = elements.unique().fill_null("").unique().sort()
    ranks = elements.cast(pl.Enum(known)).to_physical().fill_null(0).cast(pl.UInt32)
    return ranks, known.to_frame("k").select(pl.struct("k").struct.json_encode().str.slice(5).str.head(-1) + ":")["k"]


def _numbers(values: pl.Series) -> pl.Series:
    whole = values.cast(pl.Int64, strict=False)
    if whole.eq_missing(values).all() and not (values.abs() >= 1e15).any():
        return whole.cast(pl.String).fill_null("null")
    value = pl.when(pl.col(VALUE).is_finite()).then(pl.when(pl.col(VALUE) == 0).then(0.0).otherwise(VALUE))
    return (
        values.to_frame()
        .select(value.cast(pl.String).str.strip_suffix(".0").fill_null("null"))
        .to_series()
        .alias(VALUE)
    )


def _joined(cells: pl.DataFrame, nested: bool, may_be_large: bool) -> list[str]:
    """The text of each period. Every cell is written after what closes the cell before it and opens its own."""

    def begins(column: pl.Expr) -> pl.Expr:
        return column.ne_missing(column.shift())

    period, outer = pl.col(PERIOD), pl.col("outer")
    close, opening = ("}}", (pl.lit("{"), outer, pl.lit("{"))) if nested else ("}", (pl.lit("{"),))
    cells = cells.with_columns(begins(period).alias("report"), begins(pl.col("rank")).alias("group") & nested)
    new_part = pl.lit(False)
    if may_be_large:
        length = {name: pl.col(name).str.len_bytes().cast(pl.Int64) for name in ("outer", "inner", VALUE)}
        size = length["inner"] + length[VALUE] + 1 + (length["outer"] + 2) * (pl.col("group") | pl.col("report"))
        new_part = begins(size.cum_sum().over(PERIOD) // PART_BYTES)
    cells = cells.with_columns(new_part.alias("part"))
    edges = cells.with_row_index().filter(pl.any_horizontal("report", "part", "group"))
    before = (
        pl.when("report")
        .then(pl.concat_str(pl.lit(f"{close}]\t["), *opening))
        .when("part")
        .then(pl.concat_str(pl.lit(f"{close},\n"), *opening))
        .otherwise(pl.concat_str(pl.lit("},"), outer, pl.lit("{")))
    )
    commas = pl.repeat(",", len(cells), eager=True).scatter(edges["index"], edges.select(before).to_series())
    text = cells.select(pl.concat_str(commas, "inner", VALUE).str.join()).item()
    return f"{text}{close}]".split("\t")[1:]
