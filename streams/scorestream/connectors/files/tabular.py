"""What tabular files share: finding the header, giving columns the definitions' names, and tidying the rows."""

import logging
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import polars as pl

from scorestream.connectors.files.opening import FileError
from scorestream.connectors.formats.field_names import folded
from scorestream.connectors.formats.nested import parents_of
from scorestream.engine.versions import OFFSET
from scorestream.model.expressions.tree import Type
from scorestream.suggest import did_you_mean

HEAD_ROWS = 50  # the header is looked for among this many rows that are not blank

logger = logging.getLogger(__name__)

_CELLS = pl.exclude(OFFSET)
_TOTAL = r"(?i)^((grand )?totals?|sum|summe|gesamt(summe|ergebnis)?|totaal):?$"


@dataclass
class Spelling:
    """How a file spells its table, as its reader finds out."""

    names: dict[str, str] = field(default_factory=dict)  # by field, the name in the header
    separator: str | None = None  # of a text file, whose numbers may have either decimal mark


@dataclass(frozen=True)
class WantedFields:
    """The fields that a table keeps, those of them that the definitions use, and those that a file must have."""

    columns: Mapping[str, Type] = field(default_factory=dict)
    used: Collection[str] = ()
    needed: Collection[str] = ()
    renamed: Mapping[str, str] = field(default_factory=dict)  # the field that each upstream name is read as
    found: Spelling = field(default_factory=Spelling)
    near_matches_refused: bool = True  # a used field that the header has only a near match for is then a typing error
    list_separator: str = ","


@lru_cache(maxsize=1 << 14)
def is_name(text: str) -> bool:
    """Names that start with :: are ours, and Polars takes * and ^...$ for patterns."""
    return not re.fullmatch(r"|::.*|\*|\^.*\$", text, re.DOTALL)


def matches(row: Sequence[str], wanted: WantedFields) -> int:
    return len(set(map(folded, row)) & set(map(folded, (*wanted.columns, *wanted.renamed))))


def find_header(rows: Sequence[Sequence[str]], wanted: WantedFields) -> int:
    """The first row that names most of the wanted fields; failing that, the first that is as full as a header is."""
    found = [matches(row, wanted) for row in rows]
    filled = [sum(map(bool, row)) for row in rows]
    if max(found):
        return max(range(len(rows)), key=lambda index: (found[index], filled[index] > 2))
    return next(index for index, count in enumerate(filled) if count > 0.75 * max(filled))


def field_names(header: Sequence[str], wanted: WantedFields) -> list[str]:
    """A name for each column, the definitions' own where one matches. Names may repeat."""
    names = [name.strip() if is_name(name.strip()) else f"column_{number}" for number, name in enumerate(header, 1)]
    known = dict.fromkeys((*wanted.renamed, *wanted.columns))
    absent = [name for name in known if name not in names]
    # Case alone is tried first, so that `a_b` and `ab` can both be fields.
    for fold in (str.casefold, folded):
        spelled = {fold(name): name for name in absent if name not in names}
        names = [name if name in known else spelled.get(fold(name), name) for name in names]
    # Where a file has both names, or both are fields, the decoder chooses between them as it does for a message.
    renamed = {name: own for name, own in wanted.renamed.items() if own not in names and name not in wanted.columns}
    return [renamed.get(name, name) for name in names]


def require(names: Collection[str], wanted: WantedFields) -> None:
    """Refuses a header without a needed field, or with another name so close to a used one that it may be meant."""
    spare = [name for name in names if name not in wanted.columns]
    given = {*names, *(wanted.renamed.get(name) for name in names)}
    hints = {name: did_you_mean(name, spare) for name in wanted.used if given.isdisjoint((name, *parents_of(name)))}
    refused = (name for name, hint in hints.items() if name in wanted.needed or (hint and wanted.near_matches_refused))
    if lacking := [f"{name!r}{hints[name]}" for name in refused]:
        listed = ", ".join(repr(name[:40]) for name in list(names)[:12]) + (", ..." if len(names) > 12 else "")
        raise FileError(f"the definitions need a column {' and a column '.join(lacking)} (the file has {listed})")


def named(grid: pl.DataFrame, header: Sequence[str], wanted: WantedFields) -> pl.DataFrame:
    """Names the columns of `grid`, which has OFFSET and then a column for each cell of `header`."""
    names = field_names(header, wanted)
    require(names, wanted)
    columns_of: dict[str, list[int]] = {}
    for index, name in enumerate(names, 1):
        columns_of.setdefault(name, []).append(index)
    given = field_names(header, WantedFields())
    wanted.found.names = {name: given[at[0] - 1] for name, at in columns_of.items()}
    return grid.select(OFFSET, *(cell for name, at in columns_of.items() for cell in _cells(grid, name, at, wanted)))


def _cells(grid: pl.DataFrame, name: str, numbers: list[int], wanted: WantedFields) -> Iterator[pl.Expr]:
    cells = [pl.nth(number) for number in numbers]
    if len(numbers) == 1:
        yield cells[0].alias(name)
    elif name not in wanted.columns or wanted.columns[name] == "list":
        # Jira writes a list as one column an item, all under the same name.
        yield pl.concat_str(cells, separator=wanted.list_separator, ignore_nulls=True).replace("", None).alias(name)
    else:
        differing = grid.filter(pl.any_horizontal(cell != pl.coalesce(cells) for cell in cells))
        if differing.height:
            raise FileError(
                f"columns {' and '.join(map(str, numbers))} both stand for {name!r} and differ in row "
                f"{differing[OFFSET][0]}; rename one, or declare the field as a list"
            )
        yield pl.coalesce(cells).alias(name)


def usual_width(rows: Sequence[Sequence[str]]) -> tuple[int, int]:
    """The commonest number of cells, and how many rows have it."""
    counts = Counter(map(len, rows))
    return max(counts.items(), key=lambda item: item[::-1], default=(0, 0))


def records(grids: Iterable[pl.DataFrame], header: Sequence[str], wanted: WantedFields) -> Iterator[pl.DataFrame]:
    """Grids that people saved, without blank rows, repeats of the header and a last row of totals."""
    require(field_names(header, wanted), wanted)
    held: pl.DataFrame | None = None
    for grid in grids:
        grid = trimmed(grid)
        repeat = pl.all_horizontal(pl.nth(at).eq_missing(name or None) for at, name in enumerate(header, 1))
        frame = named(grid.filter(~repeat, pl.any_horizontal(_CELLS.is_not_null())), header, wanted)
        if frame.height:
            if held is not None:
                yield held
            held = frame
    if held is not None:
        yield _without_totals(held)


def trimmed(grid: pl.DataFrame) -> pl.DataFrame:
    """Cells without the space around them. An empty cell is null."""
    return grid.with_columns(_CELLS.str.strip_chars().replace("", None))


def _without_totals(frame: pl.DataFrame) -> pl.DataFrame:
    line, *cells = frame.row(-1)
    label, *figures = filter(None, cells)
    if pl.Series([label]).str.contains(_TOTAL).item() and not any(map(str.isalpha, "".join(figures))):
        logger.warning("Row %d holds totals, and is left out", line)
        return frame.head(-1)
    return frame
