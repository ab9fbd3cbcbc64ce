"""Values as small numbers, which are grouped and sorted many times as fast as the values themselves."""

from collections.abc import Iterable

import numpy as np
import polars as pl
from numpy.typing import NDArray

Numbers = NDArray[np.int64]


def as_elements(frame: pl.DataFrame, names: Iterable[str]) -> pl.DataFrame:
    """With those columns coded so that all columns of one name, in any frame, can be stacked and joined."""
    return replaced(frame, *(frame[name].cast(pl.Categorical(pl.Categories(name, __name__))) for name in names))


def replaced(frame: pl.DataFrame, *columns: pl.Series) -> pl.DataFrame:
    """`with_columns` for columns that are at hand, without the cost of a query."""
    return pl.DataFrame(list({column.name: column for column in (*frame, *columns)}.values()))


def codes_of(values: pl.Series) -> NDArray[np.uint32]:
    """A small number for each distinct value, and 0 for null. Texts are hashed, which is faster than sorting them."""
    values = coded(values)
    codes = values.to_physical() + 1 if isinstance(values.dtype, pl.Categorical) else values.rank("dense")
    return (codes.fill_null(0) if codes.has_nulls() else codes).to_numpy()


def sorting(numbers: Numbers) -> tuple[Numbers, Numbers]:
    """The rows in ascending order of their numbers, which are not negative, and the numbers in that order."""
    bits = len(numbers).bit_length()
    if int(numbers.max(initial=0)).bit_length() + bits > 63:
        order = numbers.argsort()
        return order, numbers[order]
    # Sorting numbers that carry their row takes less than half the time of `argsort`.
    packed = numbers << bits
    packed |= np.arange(len(numbers))
    packed.sort()
    order = packed & ((1 << bits) - 1)
    packed >>= bits
    return order, packed


def begins(numbers: NDArray[np.integer]) -> NDArray[np.bool_]:
    """Whether each is the first of a run of equal ones."""
    found = np.ones(len(numbers), bool)
    found[1:] = numbers[1:] != numbers[:-1]
    return found


def rows_at(rows: NDArray[np.integer]) -> pl.Series:
    """As Polars takes them without a conversion for each column."""
    return pl.Series(rows.astype(np.uint32, copy=False))


def coded(texts: pl.Series) -> pl.Series:
    return texts.cast(pl.Categorical(pl.Categories.random())) if texts.dtype == pl.String else texts


def decoded(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.with_columns(column.cast(pl.String) for column in frame if isinstance(column.dtype, pl.Categorical))


class Codebook:
    """Codes each text column in one way for all the frames that it is given, so that they can be stacked."""

    def __init__(self) -> None:
        self._types: dict[str, pl.DataType] = {}

    def __call__(self, frame: pl.DataFrame) -> pl.DataFrame:
        texts = [column for column in frame if isinstance(column.dtype, pl.String | pl.Categorical)]
        self._types |= {column.name: coded(column.clear()).dtype for column in texts if column.name not in self._types}
        return frame.with_columns(column.cast(self._types[column.name]) for column in texts)
