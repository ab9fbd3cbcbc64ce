"""What goes into a decoder and what comes out."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from operator import itemgetter
from typing import Any, TypeVar

import numpy as np
import orjson
import polars as pl
from numpy.typing import NDArray

from scorestream.connectors.formats.presence import Presence

Headers = Sequence[tuple[str, bytes | None]]
Values = Sequence[bytes | None] | pl.Series
Part = TypeVar("Part")

TIME = "::time"  # the message's time, else the load time, in microseconds
RAGGED = "::ragged"  # among the cells: the text of a row with too many or too few, which are then all null


class LazyParts(Sequence[Part]):
    """One part of each of the messages in `rows`, copied out only when it is asked for."""

    def __init__(self, messages: list[Any], rows: NDArray[np.intp], read: Callable[[Any], Part]) -> None:
        self._messages, self._rows, self._read = messages, rows, read

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: Any) -> Any:
        return self._read(self._messages[self._rows[index]])

    def __iter__(self) -> Iterator[Part]:
        return map(self._read, map(self._messages.__getitem__, self._rows.tolist()))


class StoredHeaders(LazyParts[Headers | None]):
    """The headers that `Messages.header_texts` gave these texts for."""

    def __init__(self, texts: pl.Series) -> None:
        super().__init__(texts.to_list(), np.arange(len(texts)), headers_in)
        self.texts = texts


def headers_in(text: bytes | None) -> Headers:
    return [(name, None if value is None else value.encode("latin-1")) for name, value in orjson.loads(text or b"[]")]


def _latin(value: bytes) -> str:
    return value.decode("latin-1")


@dataclass(frozen=True)
class Messages:
    """Messages from one table's topics or from a file. `offsets` has each one's INPUT, OFFSET and TIME."""

    offsets: pl.DataFrame
    values: Values
    keys: Sequence[bytes | None] | None = None
    headers: Sequence[Headers | None] | None = None
    loaded: bool = False  # they are a file's records, which have no headers, and TIME is the load's
    without: tuple[str, ...] = ()  # the excluded fields that have been removed

    @cached_property
    def header_texts(self) -> pl.Series | None:
        """Each message's headers as JSON: pairs of a name and a value, whose bytes are spelled as Latin-1.

        None if no message has any. The archive keeps these texts, so their form is fixed.
        """
        if isinstance(self.headers, StoredHeaders):
            return self.headers.texts if self.headers.texts.count() else None
        # A producer such as Debezium gives every message the same headers, which are then spelled once.
        runs = [next(run) for _, run in groupby(enumerate(self.headers or ()), itemgetter(1))]
        texts = [orjson.dumps(pairs, default=_latin) if pairs else None for _, pairs in runs]
        if not any(texts):
            return None
        lengths = np.diff([start for start, _ in runs], append=len(self.offsets))
        return pl.Series(texts, dtype=pl.Binary).gather(np.arange(len(runs)).repeat(lengths))


@dataclass(frozen=True)
class Rows:
    """Flat records from a tabular file: text cells under the definitions' field names, and `offsets` as above."""

    offsets: pl.DataFrame
    cells: pl.DataFrame
    given: pl.DataFrame | None = None  # the cells as the file had them, under its own names
    separator: str | None = None  # between a text file's cells, which bears on what a comma in a number means

    @property
    def as_given(self) -> "Rows":
        return Rows(self.offsets, self.cells if self.given is None else self.given)

    @property
    def values(self) -> list[bytes]:
        """Each row as a message. A ragged row stays the text that it was, which a topic's reader rejects too."""
        values = self.cells.drop(RAGGED, strict=False).write_ndjson().encode().splitlines() or [b""] * len(self.cells)
        for index, text in self.ragged:
            values[index] = text.encode()
        return values

    @property
    def ragged(self) -> list[tuple[int, str]]:
        """The index and text of each ragged row."""
        return self.cells.select(RAGGED).with_row_index().drop_nulls().rows() if RAGGED in self.cells else []


@dataclass(frozen=True)
class Rejected:
    """A message or row that cannot be read. `cause` is the same for all of a kind; `reason` is about this one."""

    input: int
    offset: int
    time: int
    cause: str
    reason: str
    value: bytes | None
    key: bytes | None = None
    headers: Headers | None = None
    counted: bool = False  # only a value is bad: the change counts, with that field unknown


@dataclass(frozen=True)
class Decoded:
    """A version frame, and what was set aside. A message gives all of its versions or none.

    A `counted` letter's message is among the versions too. `notes` are for the table.
    """

    versions: pl.DataFrame
    rejected: list[Rejected] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    presence: Mapping[str, Presence] = field(default_factory=dict)  # for each field that is read
