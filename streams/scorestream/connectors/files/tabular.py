"""What all tabular files share: tidy cells under the definitions' names."""

import logging
from collections.abc import Iterable, Iterator, Sequence

import polars as pl

from scorestream.connectors.files.header import WantedFields, field_names, named, require
from scorestream.engine.versions import OFFSET

logger = logging.getLogger(__name__)

_CELLS = pl.exclude(OFFSET)
_TOTAL = r"(?i)^((grand )?totals?|sum|summe|gesamt(summe|ergebnis)?|totaal):?$"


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
