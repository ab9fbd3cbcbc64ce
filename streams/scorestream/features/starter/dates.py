"""Guessing which fields hold times, and how those are written. The decoder has the last word on each value."""

from dataclasses import dataclass, field
from itertools import combinations
from typing import Any

import polars as pl

from scorestream.clock import DAY, SECOND
from scorestream.connectors.files.serials import SERIAL, with_serials_as_dates
from scorestream.connectors.formats.values.fields import type_field
from scorestream.features.starter.names import has_word, listed, squeezed
from scorestream.features.starter.sample import Sample
from scorestream.model.definitions.table import FieldType, Table, TimeUnit

# What systems write for "no time".
PLACEHOLDER = (
    r"^(0000-00-00|0001-01-01|1753-01-01|1899-12-3[01]|1900-01-01|0?1[/.]0?1[/.]1900)([ T][0:.]+Z?| 12:00:00 AM)?$"
)
# These may be values in other fields, so they mean "no time" only among times.
ZERO_TIME = r"^(0(\.0+)?|-1)$"

_DATE = (
    r"\d{1,4}[-/. ]+(de )?\w{1,12}[-/. ]+(de )?\d{1,4}|\d{1,2}\p{L}{3}\d{2,4}|\d{8}T\d{6}"
    r"|\p{L}{3,12}\.? +\d{1,2}(st|nd|rd|th)?,? (\d\d:\d\d\S* (\w+ )?)?\d{4}"
)
_LOOK = rf"^(\p{{L}}{{3,10}}\.?,? )?({_DATE})"
_NUMERIC = r"^\d{1,2}[-/. ]+\d{1,2}[-/. ]+\d{1,4}"
_TIME_WORDS = "at|on|ts|date|time|datetime|timestamp|created|updated|modified|opened|closed|resolved|datum|fecha"
_OTHER_NUMBERS = (
    "id|key|number|no|code|phone|mobile|fax|account|amount|total|size|bytes|ean|isbn|sku|lsn|offset|version"
)
_EPOCH_DIGITS: dict[TimeUnit, int] = {"s": 10, "ms": 13, "us": 16, "ns": 19}
_ORDERS = ("dmy", "mdy", "ymd")
_LOCALES = ("es", "de", "fr", "pt", "it", "nl", "sv", "da", "pl", "tr", "ru")
_RECENT = 1_262_304_000  # the start of 2010, in seconds
_MOST = 0.9


@dataclass
class Dates:
    types: dict[str, FieldType] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)  # of the table
    is_order_sure: bool = True
    doubts: list[str] = field(default_factory=list)

    def read(self, cells: pl.Series, **settings: Any) -> pl.Series:
        table = Table(key=("key",), **self.settings | settings)
        cells = with_serials_as_dates(cells.to_frame(), table, {cells.name: "datetime"}).to_series()
        return type_field(cells, table, cells.name, "datetime")[0]

    def zeros(self, times: pl.Series) -> list[str]:
        """Those that stand for "no time": a zero, also as the start of 1970 in any zone."""
        is_start = self.read(times).to_physical().is_between(-DAY, DAY - 1)
        return times.filter(times.str.contains(ZERO_TIME) | is_start).to_list()


def guess_dates(values: dict[str, pl.Series], sample: Sample, now: int, order: str | None) -> Dates:
    """`values` are each field's distinct ones. `order` is the user's own."""
    dates = Dates(settings={"date_order": order} if order else {})
    units: dict[str, str] = {name: unit for name, found in values.items() if (unit := _epoch_unit(found, now))}
    if not sample.is_tabular:
        units |= {name: "excel" for name, found in values.items() if _are_serials(found)}
    dates.settings["epoch_unit"] = units
    likely = {name: found for name, found in values.items() if name in units or _looks_like_times(found)}
    _choose_locale(dates, likely)
    if not order:
        _choose_order(dates, likely, sample.cells, now)
    for name, found in likely.items():
        misfits = found.filter(dates.read(found).is_null())
        if 1 - len(misfits) / len(found) < (0.5 if is_time_name(name) else _MOST):
            if is_time_name(name) and found.str.contains(_LOOK).any():
                dates.doubts.append(f"{name!r} is left as text, since times such as {misfits[0]!r} cannot be read")
            continue
        is_date = found.filter(~found.is_in(misfits.implode())).str.contains(rf"^({_DATE})$").all()
        dates.types[name] = "date" if is_date or units.get(name) == "days" else "datetime"
        if len(misfits):
            bad = listed([value[:40] for value in misfits], 3)
            dates.doubts.append(f"{name!r} holds times, and also {bad}; add to null_values any that mean no time")
    return dates


def is_time_name(name: str) -> bool:
    return has_word(_TIME_WORDS, name) or squeezed(name).endswith(("date", "time", "datum"))


def _looks_like_times(found: pl.Series) -> bool:
    if not is_time_name(found.name):
        is_version = has_word("versions?|release|code|id|no|number|ip", found.name)
        return not is_version and found.str.contains(_LOOK).sum() >= _MOST * len(found)
    is_compact = found.str.contains(r"^(19|20)\d{6}(\d{6})?$").all()
    return is_compact or _are_serials(found) or found.str.contains(_LOOK).sum() >= len(found) / 2


def _are_serials(found: pl.Series) -> bool:
    """A spreadsheet's days mean nothing under another name, and a `time` may be a count of seconds."""
    is_day = has_word(_TIME_WORDS.replace("|time|", "|"), found.name) or squeezed(found.name).endswith("date")
    return is_day and found.str.contains(SERIAL).sum() >= _MOST * len(found)


def _choose_locale(dates: Dates, likely: dict[str, pl.Series]) -> None:
    worded = [found.filter(found.str.contains(r"^\S*\s?\S*\p{L}{3}")).rename("") for found in likely.values()]
    every = pl.concat([pl.Series("", dtype=pl.String), *worded]).rechunk()
    unread = every.filter(dates.read(every).is_null() & every.str.contains(_LOOK)).head(200)
    if len(unread):
        left = {locale: dates.read(unread, locale=locale).null_count() for locale in _LOCALES}
        if left[best := min(left, key=left.__getitem__)] < len(unread) / 2:
            dates.settings["locale"] = best


def _epoch_unit(found: pl.Series, now: int) -> TimeUnit | None:
    """Without a name that says so, the numbers must all be times of the recent past."""
    is_named, whole = is_time_name(found.name), found.str.replace(r"\.\d+$", "")
    if has_word("date|day|on", found.name) and whole.str.contains(r"^(1\d|2[0-4])\d{3}$").all():
        return "days"
    for unit, digits in _EPOCH_DIGITS.items():
        if whole.str.contains(rf"^[12]\d{{{digits - 1}}}$").all():
            is_past = whole.str.head(10).cast(pl.Int64).is_between(_RECENT, now // SECOND).all()
            return unit if is_named or (is_past and not has_word(_OTHER_NUMBERS, found.name)) else None
    return None


def _choose_order(dates: Dates, likely: dict[str, pl.Series], cells: pl.DataFrame, now: int) -> None:
    numeric = {name: found.filter(found.str.contains(_NUMERIC)) for name, found in likely.items()}
    if not (numeric := {name: found for name, found in numeric.items() if len(found)}):
        return
    every = pl.concat(numeric.values()).rechunk()
    unread = {order: dates.read(every, date_order=order).null_count() for order in _ORDERS}
    fitting = [order for order in _ORDERS if unread[order] == min(unread.values())]
    if min(unread.values()) == len(every):
        return
    if len(fitting) > 1 and "dmy" in fitting and every.str.contains(r"^\d+\.").all():
        fitting = ["dmy"]  # no country writes the month first with points
    if len(fitting) > 1:
        tried = cells.select(list(numeric)).head(2_000)
        read = {order: pl.DataFrame([dates.read(one, date_order=order) for one in tried]) for order in fitting}
        usual = "mdy" if every.str.contains("(?i)[ap]m").any() else "dmy"
        fitting.sort(key=lambda order: (*_oddness(read[order], now), order != usual))
        dates.is_order_sure = False
        dates.doubts.append(
            f"dates such as {every[0]!r} fit {' and '.join(fitting)}; they are read as {fitting[0]}, so set date_order "
            "if that is wrong"
        )
    dates.settings["date_order"] = fitting[0]


def _oddness(times: pl.DataFrame, now: int) -> tuple[int, int]:
    """With day and month swapped, two fields disagree on which is earlier, and days in a row lie months apart."""
    crossed = sum(min(int((a < b).sum()), int((a > b).sum())) for a, b in combinations(times.iter_columns(), 2))
    instants: list[int] = sorted(at for column in times for at in column.drop_nulls().to_physical()) or [0]
    is_ahead = instants[len(instants) // 2] > now + DAY
    return crossed + is_ahead, (instants[-1] - instants[0]) // (7 * DAY)
