"""Values as people read them."""

from datetime import datetime

NOTHING = "\N{EN DASH}"


def number(value: float | None, precision: int | None = None) -> str:
    """Without a precision, it keeps as many decimals as its size makes worth reading."""
    if value is None:
        return NOTHING
    if precision is not None:
        return f"{value:z,.{precision}f}"
    if abs(value) < 1:
        return f"{value:z.3g}"
    return f"{value:,.{1 if abs(value) >= 100 else 2}f}".rstrip("0").rstrip(".")


def cell(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return f"{value:,}"
    if isinstance(value, float):
        return number(value)
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M:%S}"
    if isinstance(value, list | tuple):
        return ", ".join(map(cell, value))
    return "" if value is None else str(value)


def heading(name: str) -> str:
    words = name.replace("_", " ")
    return words[:1].upper() + words[1:]
