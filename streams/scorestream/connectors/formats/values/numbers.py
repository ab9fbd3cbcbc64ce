"""Text to integers and decimals. What cannot be read is null."""

import polars as pl

from scorestream.clock import DAY, SECOND
from scorestream.model.definitions.table import TimeUnit
from scorestream.model.expressions.tree import DTYPES

# Ends a JSON number that was put in quotes to keep its digits. It changes no value, and no locale or base64 has it.
NUMBER_MARK = "e-0"

EITHER_MARK = r"^[^0-9.,]*[1-9][0-9]{0,2}[.,][0-9]{3}[^0-9.,]*$"  # 1,234 and 1.234

_CURRENCY = r"^([-+(]?)[$€£¥]\s*|\s*[$€£¥](\)?)$"
_EXPONENT = r"(?:[eE][-+]?[0-9]{1,3})?"
_MICROS = {"days": DAY, "s": SECOND, "ms": 1000, "us": 1}


def decimals(cells: pl.Series, mark: str | None) -> pl.Series:
    """The forms that programs write."""
    values = cells.cast(DTYPES["decimal"], strict=False)
    return values.set(cells.str.contains(".", literal=True), None) if mark == "," else values


def spelled_decimals(cells: pl.Series, mark: str | None) -> pl.Series:
    """The forms that people write. Without a `mark`, 1,234 is not read, and 1.234 has a fraction."""
    text = pl.first()
    with_point, with_comma = _plain(text, "."), _plain(text, ",")
    if mark == ".":
        plain = with_point
    elif mark == ",":
        plain = pl.coalesce(pl.when(text.str.contains("[eE]")).then(with_point), with_comma)
    else:
        either = text.str.contains(EITHER_MARK) & text.str.contains(",", literal=True)
        plain = pl.when(~either).then(pl.coalesce(with_point, with_comma))
    return _tidy(cells).to_frame().select(plain.cast(DTYPES["decimal"], strict=False)).to_series()


def spelled_integers(cells: pl.Series, mark: str | None) -> pl.Series:
    values = spelled_decimals(cells, mark)
    if mark is None:  # 1,234 is whole by one reading only; 1,000 and 1.000 are by both
        grouped = spelled_decimals(cells, ".").set(cells.str.contains("[.,]000"), None)
        values = grouped.zip_with(cells.str.contains(EITHER_MARK), values)
    return values.set(values != values.floor(), None).cast(pl.Int64, strict=False)


def microseconds(counts: pl.Series, unit: TimeUnit) -> pl.Series:
    """Counts of `unit`, as integers or decimals, in microseconds."""
    if counts.dtype.is_integer():
        if unit == "ns":
            return counts // 1000
        most = (2**63 - 1) // _MICROS[unit]
        return counts.set(~counts.is_between(-most, most), None) * _MICROS[unit]
    whole = counts.floor()
    fraction = (counts - whole).cast(pl.Float64) * _MICROS.get(unit, 0)
    return microseconds(whole.cast(pl.Int64, strict=False), unit) + fraction.round().cast(pl.Int64)


def _tidy(cells: pl.Series) -> pl.Series:
    """Without padding or a currency sign, and with the minus that accountants and typesetters write otherwise."""
    bare = cells.str.strip_chars().str.replace("\u2212", "-", literal=True).str.replace(_CURRENCY, "${1}${2}")
    return bare.str.replace(r"^\((.*)\)$", "-${1}")


def _plain(text: pl.Expr, mark: str) -> pl.Expr:
    """`text` as a program would write it, if it is a number with this decimal mark."""
    between = "[" + ("," if mark == "." else ".") + " '\u2019\u00a0\u202f]"
    thousands = f"[1-9][0-9]{{0,2}}(?:{between}[0-9]{{3}})+"
    lakhs = f"[1-9][0-9]?(?:{between}[0-9]{{2}})+{between}[0-9]{{3}}"
    number = f"^[-+]?(?:[0-9]*|{thousands}|{lakhs})(?:[{mark}][0-9]*)?{_EXPONENT}$"
    return pl.when(text.str.contains(number)).then(text.str.replace_all(between, "").str.replace(",", "."))
