"""The placeholders that Debezium sends for a large PostgreSQL value that an update did not change (TOAST)."""

from base64 import b64encode
from hashlib import md5
from uuid import UUID

import polars as pl

from scorestream.engine.versions import SEPARATOR

TEXT = "__debezium_unavailable_value"
ENVELOPES = ("debezium", "plain")  # a flattened event is read under either

_BYTES = TEXT.encode()
SPELLINGS = "|".join(
    (
        TEXT,
        b64encode(_BYTES).decode(),  # the URL-safe alphabet spells it alike
        _BYTES.hex(),
        str(UUID(bytes=md5(_BYTES, usedforsecurity=False).digest(), version=3)),
        r"(?:\.0)?, ?".join(map(str, _BYTES)),  # an array of numbers has an element for each byte
    )
)
# A cell holds it alone, as an array's element, or as an hstore's key.
_CELL = rf'^(?:[\[{{]"?)?(?:{SPELLINGS})(?:$|["\x1f\]}}]|\.0\])'
_REPEATS = [_BYTES.index(byte) for byte in _BYTES]


def is_mentioned(texts: pl.Series) -> bool:
    """False if `is_placeholder` holds for none of these cells."""
    return texts.str.contains(SPELLINGS).any()


def is_placeholder(cells: pl.Series) -> pl.Series:
    return cells.str.contains(_CELL).fill_null(False)


def is_placeholder_list(cells: pl.Series) -> pl.Series:
    """Whether the elements, which each end in SEPARATOR, stand for the placeholder's bytes.

    Decimals spell a byte differently at each scale, so this goes by which of the elements are equal.
    """
    long = cells.filter(cells.str.len_bytes() >= 3 * len(_BYTES))
    candidates = long.filter(long.str.count_matches(SEPARATOR, literal=True) == len(_BYTES)).unique()
    found = [cell for cell in candidates if _repeats(cell.split(SEPARATOR)[:-1]) == _REPEATS]
    return cells.is_in(found).fill_null(False)


def _repeats(elements: list[str]) -> list[int]:
    return [elements.index(element) for element in elements]
