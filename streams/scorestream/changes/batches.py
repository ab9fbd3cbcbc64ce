"""What goes into a decoder and what comes out."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import polars as pl

Headers = Sequence[tuple[str, bytes | None]]
Values = Sequence[bytes | None] | pl.Series

TIME = "::time"  # the message's time, else the load time, in microseconds
RAGGED = "::ragged"  # among the cells: the text of a row with too many or too few, which are then all null


@dataclass(frozen=True)
class Messages:
    """Messages from one table's topics or from a file. `places` has LOG, OFFSET and TIME, a row a value."""

    places: pl.DataFrame
    values: Values
    keys: Sequence[bytes | None] | None = None
    headers: Sequence[Headers | None] | None = None


@dataclass(frozen=True)
class Rows:
    """Flat records from a tabular file: text cells under the definitions' field names, and `places` as above."""

    places: pl.DataFrame
    cells: pl.DataFrame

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

    log: int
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
    """A version frame, and what was set aside. A message gives all of its versions or none."""

    versions: pl.DataFrame
    rejected: list[Rejected] = field(default_factory=list)
