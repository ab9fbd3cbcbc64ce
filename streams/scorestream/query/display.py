"""Scores as people read them."""

from collections.abc import Sequence
from decimal import ROUND_HALF_UP, Context, Decimal

from scorestream.model.definitions.indicator import Indicator

_BARS = "▁▂▃▄▅▆▇█"
_ROUNDING = Context(prec=400, rounding=ROUND_HALF_UP)  # room for the largest float


def formatted(indicator: Indicator, value: float | None) -> str:
    """With the indicator's precision and unit; empty for no value."""
    if value is None:
        return ""
    number, unit = _digits(value, indicator.precision), indicator.unit
    if not unit:
        return number
    if "{0}" in unit:
        return "-" * number.startswith("-") + unit.replace("{0}", number.removeprefix("-"))
    return number + unit if unit == "%" else f"{number} {unit}"


def trend(indicator: Indicator, before: float | None, after: float | None) -> str | None:
    """`better` or `worse` by the indicator's direction; None without one, or without a change."""
    if indicator.direction == "none" or before is None or after is None or before == after:
        return None
    return "better" if (after > before) == (indicator.direction == "maximize") else "worse"


def sparkline(values: Sequence[float | None], width: int) -> str:
    """Bars from the lowest value to the highest, and a space for none. If there are too many, neighbours share one."""
    step = -(-len(values) // width) or 1
    runs = ([value for value in values[at : at + step] if value is not None] for at in range(0, len(values), step))
    means = [sum(value / len(run) / 2 for value in run) if run else None for run in runs]  # halved against overflow
    present = [mean for mean in means if mean is not None]
    low, high = min(present, default=0), max(present, default=0)
    return "".join(
        " " if mean is None else _BARS[round((mean - low) / (high - low or 1) * (len(_BARS) - 1))] for mean in means
    )


def _digits(value: float, precision: int | None) -> str:
    """Without a precision: up to two places, or three significant digits below 1."""
    exact = Decimal(repr(value))
    places = precision if precision is not None else min(10, max(2, 2 - exact.adjusted()))
    rounded = exact.quantize(Decimal(10) ** -places, context=_ROUNDING)
    text = f"{rounded or abs(rounded):,f}"
    return text if precision is not None else text.rstrip("0").rstrip(".")
