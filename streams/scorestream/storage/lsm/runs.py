"""A run: the versions that some segments gave a range of records, sorted by record and never changed."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from scorestream.engine.columns import gathered, repeated, where, without
from scorestream.engine.numbering import Codebook, begins, rows_at, sorting
from scorestream.engine.ranges import numbers_between
from scorestream.engine.versions import KEY, OPTIONAL, SEGMENT
from scorestream.storage.lsm.files import Arrays, MappedFile
from scorestream.storage.sharding import Records, numbers_of, rows_in

Rows = NDArray[np.int64] | slice
Pieces = Sequence[pl.Series | None]  # of one column, from each of some runs that may lack it

_FEW_TEXTS = 2_000  # are coded sooner than their dictionaries are joined

# A run's arrays are its records, where the versions of each begin, the columns, and each text column's dictionary.
_RECORDS, _STARTS, _COLUMN, _TEXTS, _TRUNCATES = "records", "starts", "column ", "texts ", "truncates "
_AS_KEY = "as key"  # the names of the columns that only repeat KEY


class Label(NamedTuple):
    """What a run holds. As a file's name, it tells that without the file being read."""

    start: int  # of the key range
    stop: int
    after: int  # of the segments
    through: int
    stamp: int  # that of the segment `through`
    purged: int  # the stamp of the stream's last purge that it has had; 0 for none
    rows: int
    truncates: int

    def __str__(self) -> str:
        return "run-" + "-".join(f"{number:x}" for number in self)

    @classmethod
    def parse(cls, text: str) -> "Label | None":
        try:
            return cls(*(int(word, 16) for word in text.removeprefix("run-").split("-")))
        except (TypeError, ValueError):
            return None


@dataclass(eq=False)
class Run:
    """Reading one that is in a file may raise `Damaged`."""

    label: Label
    held: Arrays | MappedFile
    indexes: dict[tuple[str, ...], Arrays | MappedFile] = field(default_factory=dict)  # by the fields of a reference

    @cached_property
    def keys(self) -> range:
        return range(self.label.start, self.label.stop)

    @property
    def file(self) -> MappedFile | None:
        return self.held if isinstance(self.held, MappedFile) else None

    @property
    def arrays(self) -> Arrays:
        return arrays_of(self.held)

    @cached_property
    def size(self) -> float:
        """In bytes."""
        return self.file.size if self.file else sum(array.estimated_size() for array in self.arrays.values())

    def records_in(self, keys: range, after: int) -> Records:
        """Those that have a version from a segment after `after`. A record may be given several times."""
        arrays = self.arrays
        records: Records = arrays[_RECORDS].to_numpy()
        starts, places = arrays[_STARTS].to_numpy(), rows_in(records, keys)
        if after <= self.label.after or places.start == places.stop:
            return records[places]
        first, stop = starts[places.start], starts[places.stop]
        rows = np.flatnonzero(arrays[_COLUMN + SEGMENT].to_numpy()[first:stop] > after).astype(np.uint32) + first
        found: Records = records[starts.searchsorted(rows, "right") - 1]
        return found

    def rows_of(self, wanted: Records) -> Rows:
        arrays = self.arrays
        records, starts = arrays[_RECORDS].to_numpy(), arrays[_STARTS].to_numpy()
        if not len(records):
            return slice(0, 0)
        places = np.minimum(records.searchsorted(wanted), len(records) - 1)
        if not len(places := places[records[places] == wanted]):
            return slice(0, 0)
        if places[-1] - places[0] == len(places) - 1:
            return slice(int(starts[places[0]]), int(starts[places[-1] + 1]))
        return numbers_between(starts[places].astype(np.int64), starts[places + 1].astype(np.int64))

    def rows_within(self, keys: range) -> slice:
        arrays = self.arrays
        places, starts = rows_in(arrays[_RECORDS].to_numpy(), keys), arrays[_STARTS]
        return slice(starts[places.start], starts[places.stop])

    def numbers(self) -> NDArray[np.uint32]:
        """The record of each row."""
        arrays = self.arrays
        return np.repeat(arrays[_RECORDS].to_numpy(), np.diff(arrays[_STARTS].to_numpy()))

    def truncates(self) -> pl.DataFrame:
        return pl.DataFrame(_named(self.arrays, _TRUNCATES))

    def take(self, rows: Rows, names: Iterable[str] | None, segments: range) -> "Taken | None":
        """Those of the rows that come from the segments, with those of the columns that it has. None for no rows."""
        if isinstance(rows, slice) and rows.start == rows.stop:
            return None
        columns, texts = self._contents
        columns = columns if names is None else columns[[name for name in names if name in self._names]]
        found = columns[rows] if isinstance(rows, slice) else gathered(columns, rows_at(rows))
        if self.label.after + 1 < segments.start or self.label.through >= segments.stop:
            numbers = found[SEGMENT].cast(pl.Int64)
            found = where(found, (numbers >= segments.start) & (numbers < segments.stop))
        return Taken(found, texts)

    @cached_property
    def _contents(self) -> tuple[pl.DataFrame, dict[str, pl.Series]]:
        columns, texts = _named(self.arrays, _COLUMN), _named(self.arrays, _TEXTS)
        for name in self.arrays[_AS_KEY]:
            columns[name], texts[name] = columns[KEY], texts[KEY]
        return pl.DataFrame(columns), texts

    @cached_property
    def _names(self) -> set[str]:
        return set(self._contents[0].columns)


class Taken(NamedTuple):
    """Some rows of a run, with texts as places in its dictionaries, and integers as narrow as they can be."""

    rows: pl.DataFrame
    texts: Mapping[str, pl.Series]


def arrays_of(held: Arrays | MappedFile) -> Arrays:
    return held.arrays() if isinstance(held, MappedFile) else held


def sorted_arrays(
    versions: pl.DataFrame, truncates: pl.DataFrame, keys: Sequence[range], *, compact: bool
) -> list[tuple[int, Arrays]]:
    """For each key range, how many of the versions are in it, and the arrays of their run. Texts may be coded.

    Only `compact` arrays are fit for a file. The others may repeat a text, and share the bytes of all the versions.
    """
    as_key = [column.name for column in versions if column.name != KEY and _repeats(column, versions[KEY])]
    columns = without(versions, *as_key)
    if compact:
        columns = pl.DataFrame([_narrowed(column) for column in columns])
    texts, places = _dictionary(columns[KEY])
    numbers = numbers_of(texts)[places.to_numpy()]
    order, numbers = sorting(numbers.astype(np.int64))
    numbers, found = numbers.astype(np.uint32), list[tuple[int, Arrays]]()
    for rows in (rows_in(numbers, one) for one in keys):
        starts = np.flatnonzero(begins(own := numbers[rows]))
        arrays = {
            _RECORDS: pl.Series(own[starts]),
            _STARTS: pl.Series(np.append(starts, len(own)).astype(np.uint32)),
            _AS_KEY: pl.Series(as_key, dtype=pl.String),
            **{_TRUNCATES + column.name: column for column in truncates if len(column)},
        }
        for column in gathered(columns, rows_at(order[rows])):
            if isinstance(column.dtype, pl.Categorical | pl.String):
                arrays[_TEXTS + column.name], column = _dictionary(column)
            elif column.dtype == pl.List:  # gathered texts share the bytes of their source, also an erased record's
                column = column.cast(pl.List(pl.Categorical(pl.Categories.random()))).cast(column.dtype)
            arrays[_COLUMN + column.name] = column
        found.append((len(own), arrays))
    return found


def stacked(parts: Sequence[Taken], schema: Mapping[str, pl.DataType]) -> pl.DataFrame:
    """With texts coded. The columns of the schema come first, and have its types also where no part has them."""
    held = [{column.name: column for column in part.rows.get_columns()} for part in parts]
    sizes, columns = [len(part.rows) for part in parts], dict[str, pl.Series]()
    for name in dict.fromkeys([KEY, *schema, *(name for one in held for name in one)]):
        pieces, dictionaries = [one.get(name) for one in held], [part.texts.get(name) for part in parts]
        if name != KEY and all(texts is part.texts[KEY] for texts, part in zip(dictionaries, parts, strict=True)):
            columns[name] = columns[KEY].alias(name)
        elif any(texts is not None for texts in dictionaries):
            columns[name] = _texts(pieces, dictionaries, sizes).alias(name)
        else:
            dtype = schema.get(name) or OPTIONAL.get(name) or _widest(pieces)
            columns[name] = _appended(pieces, sizes, dtype).alias(name)
    return pl.DataFrame(list(columns.values()))


def _widest(pieces: Pieces) -> pl.DataType:
    dtypes = [piece.dtype for piece in pieces if piece is not None]
    return dtypes[0] if len(set(dtypes)) == 1 else pl.Int64()  # only integers are narrowed


def _appended(pieces: Pieces, sizes: Sequence[int], dtype: pl.DataType) -> pl.Series:
    """A piece that is missing stands for so many nulls."""
    whole = pl.Series(dtype=dtype)
    for piece, size in zip(pieces, sizes, strict=True):
        whole.append(repeated("", None, dtype, size) if piece is None else piece.cast(dtype))
    return whole.rechunk()


def _texts(places: Pieces, dictionaries: Pieces, sizes: Sequence[int]) -> pl.Series:
    lengths = [0 if texts is None else len(texts) for texts in dictionaries]
    if sum(lengths) > sum(sizes) or sum(sizes) < _FEW_TEXTS:
        pairs = zip(dictionaries, places, strict=True)
        found = [None if texts is None or at is None or not len(texts) else texts[at] for texts, at in pairs]
        return Codebook().code(_appended(found, sizes, pl.String()))
    bases = np.repeat((np.cumsum(lengths) - lengths).astype(np.uint32), sizes)
    used, renumbered = _renumbered(_appended(places, sizes, pl.UInt32()) + pl.Series(bases))
    return Codebook().code(pl.concat(texts for texts in dictionaries if texts is not None)[used]).rechunk()[renumbered]


def _named(arrays: Arrays, start: str) -> dict[str, pl.Series]:
    return {name.removeprefix(start): array for name, array in arrays.items() if name.startswith(start)}


def _repeats(column: pl.Series, keys: pl.Series) -> bool:
    return column.dtype == keys.dtype and column.equals(keys)


def _narrowed(column: pl.Series) -> pl.Series:
    if column.dtype == pl.String:
        return Codebook().code(column)
    return column.shrink_dtype() if column.dtype.is_signed_integer() else column


def _dictionary(texts: pl.Series) -> tuple[pl.Series, pl.Series]:
    """The texts that the column has, and each row's place among them. Only coded ones are told apart."""
    if texts.dtype == pl.String:
        return texts, pl.Series(texts.name, np.arange(len(texts), dtype=np.uint32))
    used, places = _renumbered(texts.to_physical())
    return used.cat.to(texts.dtype).cast(pl.String), places.shrink_dtype()


def _renumbered(codes: pl.Series) -> tuple[pl.Series, pl.Series]:
    """The distinct codes in order, and each row's place among them."""
    given = (codes.drop_nulls() if codes.has_nulls() else codes).to_numpy()
    is_used = np.zeros(int(given.max(initial=0)) + 1, bool)
    is_used[given] = True
    used = np.flatnonzero(is_used)
    if len(used) < len(is_used):
        codes = pl.Series(codes.name, is_used.cumsum(dtype=np.uint32) - is_used)[codes]
    return rows_at(used), codes
