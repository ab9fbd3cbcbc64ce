"""CSV cells that a spreadsheet shows and never runs."""

import re
from collections.abc import Iterable

# A sign before a figure, a space or a dash, with no operator but dashes, calls nothing: `+30 days`, `-- None --`.
_FORMULA = re.compile(r"[=@\t\r]|[-+](?!(?:[-\d.,\s][-\w.,%\s]*)?\Z)")
_TIME = re.compile(r"(?P<day>\d{4}-\d\d-\d\d)T(?P<clock>\d\d:\d\d(?::\d\d)?)(?:\.\d+)?(?:Z|[-+]\d\d:\d\d)")


def csv_cell(value: object) -> str:
    if isinstance(value, str):
        return f"'{value}" if _FORMULA.match(value) else value
    if isinstance(value, float):
        return repr(value + 0.0).removesuffix(".0")
    return "" if value is None else str(value)


def spreadsheet_cell(value: object) -> str:
    """As `csv_cell`, but an ISO time keeps only its day and clock time, since with a zone Excel takes it for text."""
    time = _TIME.fullmatch(value) if isinstance(value, str) else None
    return f"{time['day']} {time['clock']}" if time else csv_cell(value)


def spreadsheet_heading(name: str, values: Iterable[object]) -> str:
    """Says of a column of times that are written with a Z what its cells no longer say."""
    in_utc = any(isinstance(value, str) and value.endswith("Z") and _TIME.fullmatch(value) for value in values)
    return f"{name} (UTC)" if in_utc else name
