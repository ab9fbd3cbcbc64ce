"""Formats numbers, times and names for pages, reports and notices."""

from datetime import date, datetime
from zoneinfo import ZoneInfo

from scorestream.clock import to_datetime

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


def exact(value: float | None) -> str:
    """For a number that stands beside another from which it may differ by little."""
    return "" if value is None else f"{value:z,.12g}"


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


def moment(instant: int | None) -> str:
    return NOTHING if instant is None else f"{cell(to_datetime(instant))} UTC"


def local_time(instant: int, zone: str) -> str:
    local = to_datetime(instant).astimezone(ZoneInfo(zone))
    return f"{local:%a} {local.day} {local:%b %Y, %H:%M %Z}"


def comparisons(frequency: str) -> list[tuple[str, str]]:
    """For a picker. The first is the usual one."""
    within_a_week = {"hourly": "hour", "shift": "shift", "daily": "day"}.get(frequency)
    usual = [("", f"The same {within_a_week} a week before")] if within_a_week else []
    return [*usual, ("previous" if usual else "", "The period before"), ("year", "A year before")]


def heading(name: str) -> str:
    words = name.replace("_", " ")
    return words[:1].upper() + words[1:]


def period(name: str, frequency: str) -> str:
    """A period's name in words, such as `Mon 5 Jan 2026` or `Q1 2026`."""
    day = date.fromisoformat(name[:10])
    in_full = f"{day.day} {day:%b %Y}"
    return {
        "hourly": f"{in_full}, {name[11:16]}",
        "shift": f"{in_full}, {name[11:]}",
        "daily": f"{day:%a} {in_full}",
        "weekly": f"Week of {in_full}",
        "monthly": f"{day:%B %Y}",
        "quarterly": f"Q{(day.month + 2) // 3} {day.year}",
        "yearly": str(day.year),
    }.get(frequency, f"From {in_full}")


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:] + ("" if text.endswith(("?", ".")) else ".")
