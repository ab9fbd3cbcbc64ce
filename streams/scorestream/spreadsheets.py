"""CSV cells that a spreadsheet shows and never runs."""

import re

# A sign before a figure, a space or a dash, with no operator but dashes, calls nothing: `+30 days`, `-- None --`.
_FORMULA = re.compile(r"[=@\t\r]|[-+](?!(?:[-\d.,\s][-\w.,%\s]*)?\Z)")


def csv_cell(value: object) -> str:
    if isinstance(value, str):
        return f"'{value}" if _FORMULA.match(value) else value
    if isinstance(value, float):
        return repr(value + 0.0).removesuffix(".0")
    return "" if value is None else str(value)
