"""A run: the versions that some segments gave a range of records, sorted by record and never changed."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from scorestream.engine.numbering import Codebook, begins, replaced, rows_at, sorting, without
from scorestream.engine.ranges import numbers_between
from scorestream.engine.versions import KEY, OPTIONAL, SEGMENT
from scorestream.storage.lsm.files import Arrays, MappedFile
from scorestream.storage.sharding import Records, numbers_of, rows_in

Rows = NDArray[np.int64] | slice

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
        found = columns[rows if isinstance(rows, slice) else rows_at(rows)]
        if self.label.after + 1 < segments.start or self.label.through >= segments.stop:
            found = found.filter(pl.col(SEGMENT).cast(pl.Int64).is_between(segments.start, segments.stop - 1))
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


def sorted_arrays(versions: pl.DataFrame, truncates: pl.DataFrame, keys: Sequence[range]) -> list[tuple[int, Arrays]]:
    """For each key range, how many of the versions are in it, and the arrays of their run. Texts may be coded."""
    coded = Codebook().code(versions[KEY])
    texts, places = _used(coded)
    numbers = numbers_of(texts)[places.to_numpy()]
    as_key = [column.name for column in versions if column.name != KEY and _repeats(column, versions[KEY])]
    versions = replaced(without(versions, *as_key), coded)
    columns = pl.DataFrame([_narrowed(column) for column in versions])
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
        for column in columns[rows_at(order[rows])]:
            if isinstance(column.dtype, pl.Categorical):
                arrays[_TEXTS + column.name], column = _used(column)
            elif column.dtype == pl.List:  # gathered texts share the bytes of their source, also an erased record's
                column = column.cast(pl.List(pl.Categorical(pl.Categories.random()))).cast(column.dtype)
            arrays[_COLUMN + column.name] = column
        found.append((len(own), arrays))
    return found


def stacked(parts: Sequence[Taken], schema: Mapping[str, pl.DataType]) -> pl.DataFrame:
    """With texts coded. The columns of the schema come first, and have its types also where no part has them."""
    rows = pl.concat([part.rows for part in parts], how="diagonal_relaxed", rechunk=True)
    present, texts = rows.columns, {name for part in parts for name in part.texts}
    columns: dict[str, pl.Series] = {}
    for name in dict.fromkeys([KEY, *schema, *present]):
        if name not in present:
            columns[name] = pl.Series(name, dtype=schema[name]).clear(len(rows))
        elif name not in texts:
            columns[name] = rows[name].cast(dtype) if (dtype := schema.get(name, OPTIONAL.get(name))) else rows[name]
        elif name != KEY and all(part.texts.get(name) is part.texts[KEY] for part in parts):
            columns[name] = columns[KEY].alias(name)
        else:
            columns[name] = _texts(rows[name], parts)
    return pl.DataFrame(list(columns.values()))


def _texts(places: pl.Series, parts: Sequence[Taken]) -> pl.Series:
    name, nothing = places.name, pl.Series(dtype=pl.String)
    dictionaries = [part.texts.get(name, nothing) for part in parts]
    sizes = np.array([len(dictionary) for dictionary in dictionaries], np.uint32)
    if sizes.sum() > len(places):
        texts = [
            dictionary[part.rows[name]] if len(dictionary) else nothing.clear(len(part.rows))
            for dictionary, part in zip(dictionaries, parts, strict=True)
        ]
        return Codebook().code(pl.concat(texts).alias(name))
    bases = np.repeat(sizes.cumsum(dtype=np.uint32) - sizes, [len(part.rows) for part in parts])
    used, places = _renumbered(places + pl.Series(bases))
    return Codebook().code(pl.concat(dictionaries).alias(name)[used]).rechunk()[places]


def _named(arrays: Arrays, start: str) -> dict[str, pl.Series]:
    return {name.removeprefix(start): array for name, array in arrays.items() if name.startswith(start)}


def _repeats(column: pl.Series, keys: pl.Series) -> bool:
    return column.dtype == keys.dtype and column.equals(keys)


def _narrowed(column: pl.Series) -> pl.Series:
    if column.dtype == pl.String:
        return Codebook().code(column)
    return column.shrink_dtype() if column.dtype.is_signed_integer() else column


def _used(coded: pl.Series) -> tuple[pl.Series, pl.Series]:
    """The texts that the column has, and each row's place among them."""
    used, places = _renumbered(coded.to_physical())
    return used.cat.to(coded.dtype).cast(pl.String), places.shrink_dtype()


def _renumbered(codes: pl.Series) -> tuple[pl.Series, pl.Series]:
    """The distinct codes in order, and each row's place among them."""
    given = (codes.drop_nulls() if codes.has_nulls() else codes).to_numpy()
    is_used = np.zeros(int(given.max(initial=0)) + 1, bool)
    is_used[given] = True
    used = np.flatnonzero(is_used)
    if len(used) < len(is_used):
        codes = pl.Series(codes.name, is_used.cumsum(dtype=np.uint32) - is_used)[codes]
    return rows_at(used), codes
