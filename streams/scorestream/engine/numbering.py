"""Texts and other values as small numbers, which are moved, grouped and sorted many times as fast."""

from collections.abc import Iterable

import numpy as np
import polars as pl
from numpy.typing import NDArray

from scorestream.engine.columns import replaced

Numbers = NDArray[np.int64]


class Codebook:
    """Numbers the texts of each column, as a categorical. Columns that it coded under one name can be stacked.

    Codebooks with the same `shared_as` agree with each other, for as long as any of their columns is in use.
    """

    def __init__(self, shared_as: str | None = None) -> None:
        self._shared_as = shared_as
        self._columns: dict[str, pl.Series] = {}  # empty ones, since Polars forgets a numbering that no series has

    def code(self, texts: pl.Series) -> pl.Series:
        """New texts get the next numbers. If the first column of a name is coded already, its numbers are adopted."""
        if self._shared_as or not isinstance(texts.dtype, pl.Categorical):
            return texts.cast(self._type_of(texts.name))
        return texts.cast(self._columns.setdefault(texts.name, texts.clear()).dtype)

    def code_frame(self, frame: pl.DataFrame) -> pl.DataFrame:
        return replaced(frame, *(self.code(one) for one in frame if isinstance(one.dtype, pl.String | pl.Categorical)))

    def texts(self, numbers: pl.Series) -> pl.Series:
        """The coded column whose physical values these are."""
        return numbers.cast(pl.UInt32).cat.to(self._type_of(numbers.name))

    def _type_of(self, name: str) -> pl.DataType:
        if name not in self._columns:
            categories = pl.Categories(name, self._shared_as) if self._shared_as else pl.Categories.random()
            self._columns[name] = pl.Series(dtype=pl.Categorical(categories))
        return self._columns[name].dtype


def as_elements(frame: pl.DataFrame, names: Iterable[str]) -> pl.DataFrame:
    """With those columns coded so that all columns of one name, in any frame, can be stacked and joined."""
    return replaced(frame, *(Codebook("elements").code(frame[name]) for name in names))


def decoded(frame: pl.DataFrame) -> pl.DataFrame:
    return replaced(frame, *(one.cast(pl.String) for one in frame if isinstance(one.dtype, pl.Categorical)))


def codes_of(values: pl.Series) -> NDArray[np.uint32]:
    """A small number for each distinct value, and 0 for null. Texts are hashed, which is faster than sorting them."""
    values = Codebook().code(values) if values.dtype == pl.String else values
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
