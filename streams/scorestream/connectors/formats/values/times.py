"""Text to dates and datetimes. What cannot be read is null."""

import re
from dataclasses import replace
from functools import cache
from zoneinfo import available_timezones

import polars as pl

from scorestream.clock import DAY, HOUR, MINUTE, SECOND
from scorestream.connectors.formats.values import locales, numbers
from scorestream.connectors.formats.values.spelling import Spelling, infinite_counts, is_last_time
from scorestream.model.expressions.calendars import local_to_utc

_DATETIME = pl.Datetime("us")
_EARLIEST, _LATEST = -62_135_596_800 * SECOND, 253_402_300_800 * SECOND - 1  # the years 1 to 9999
_EXCEL_TO_1970 = 25_569 * DAY

_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:size]: number for number, name in enumerate(_MONTH_NAMES.split(), 1) for size in (3, 4, 9)}
# Not CST, IST or BST, which each name several zones.
_ZONE_HOURS = {"z": 0, "ut": 0, "utc": 0, "gmt": 0, "wet": 0, "west": 1, "cet": 1, "cest": 2, "eet": 2, "eest": 3}
_ZONE_HOURS |= {"est": -5, "edt": -4, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7, "jst": 9, "aest": 10, "aedt": 11}

_REWRITES = (
    (r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\s+", ""),
    (r"^((?:19|20)[0-9]{2})([0-9]{2})([0-9]{2})(?:t?([0-9]{2})([0-9]{2})([0-9]{2}))", "$1-$2-$3 $4:$5:$6"),
    (r"^((?:19|20)[0-9]{2})([0-9]{2})([0-9]{2})$", "$1-$2-$3"),
    (r"^([0-9]{1,2})([a-z]{3})([0-9]{2})", "$1-$2-$3"),
    (r"^([a-z]{3}\s+[0-9]{1,2}) ([0-9:]{8})( \S+)? ([0-9]{4})$", "$1 $4 $2$3"),  # as `date` and Java print it
)
_PARTS = r"""(?x)^
    (?P<a>[0-9]{1,4}|[a-z]{3,9}) (?:st|nd|rd|th)? [-/.,\s]+ (?:of\s)?
    (?P<b>[0-9]{1,2}|[a-z]{3,9}) (?:st|nd|rd|th)? [-/.,\s]+
    (?P<c>[0-9]{1,4})
    (?: (?:t|:|,?\s+(?:at\s)?) (?P<hour>[0-9]{1,2})
        (?: [:.](?P<minute>[0-9]{2}) (?: [:.](?P<second>[0-9]{2}) (?:[.,](?P<fraction>[0-9]{1,12}))? )? )?
        \s* (?:(?P<half>[ap])\.?m\.?)?
    )?
    (?: \s* (?: (?:utc|gmt)? (?P<sign>[-+]) (?P<east>[0-9]{1,2}) (?::?(?P<east_minutes>[0-9]{2}))?
                (?:\s*[\[(][a-z_/\s]+[\])]|\s[a-z]{3,4})?
              | (?P<zone>[a-z][a-z_/-]*) (?:\[utc\])? ) )?
$"""
_COMMON = re.compile(
    r"^(?:(?P<iso>[12][0-9]{3}-[0-9]{2}-[0-9]{2})|[0-9]{1,2}(?P<between>[-/.])[0-9]{1,2}[-/.][12][0-9]{3})"
    r"(?:(?P<gap>[ T])[0-9]{1,2}:[0-9]{2}(?P<seconds>:[0-9]{2}(?P<fraction>\.[0-9]{1,9})?)?"
    r"(?P<zone>Z|[-+](?:0[0-9]|1[0-4]):?[0-9]{2})?)?$"
)


def datetimes(cells: pl.Series, sample: str, spelling: Spelling) -> pl.Series:
    """The cells that are written as `sample` is, if that is a form that programs write."""
    if spelling.unit and sample.isdecimal():
        counts = cells.cast(pl.Int64, strict=False)
        if spelling.unit == "ns":  # in the other units, the infinities are out of range
            counts = counts.set(counts.is_in(list(infinite_counts("ns"))), None)
        return _from_epoch(counts, spelling)
    form = _COMMON.fullmatch(sample)
    if form is None or not (form["iso"] or spelling.date_order in ("dmy", "mdy")):
        return pl.Series(dtype=_DATETIME).clear(len(cells))
    values, common = cells.to_frame().select_seq(_reading(_format(form, spelling))).get_columns()
    # Polars alone would take more than `spelled_datetimes` does, and then a cell's fate would rest on the sample.
    values = values if common.all() else values.set(~common, None)
    if form["zone"] or spelling.zone == "UTC":
        return values
    return values.to_frame().select_seq(_first_to_utc(spelling.zone)).to_series()


@cache
def _reading(format: str) -> list[pl.Expr]:
    """The first column's times, and whether each has a common form."""
    read = pl.first().str.to_datetime(format, time_unit="us", strict=False, cache=False)
    return [read.dt.replace_time_zone(None).alias("time"), pl.first().str.contains(_COMMON.pattern).alias("common")]


@cache
def _first_to_utc(zone: str) -> pl.Expr:
    return _to_utc(pl.first(), zone)


def spelled_datetimes(cells: pl.Series, spelling: Spelling) -> pl.Series:
    parts = _parts(cells, spelling.date_order, spelling.locale)
    local, east = pl.col("local"), pl.col("east")
    instant = (
        pl.when(pl.col("zoned")).then(local - east.cast(pl.Duration("us"))).otherwise(_to_utc(local, spelling.zone))
    )
    for zone in parts["zone"].unique():
        if zone and "/" in zone and zone in _zones():
            instant = pl.when(pl.col("zone") == zone).then(local_to_utc(local, _zones()[zone])).otherwise(instant)
    return _or_infinite(_in_range(_or_counted(parts.select(instant).to_series(), cells, spelling)), cells, spelling)


def dates(cells: pl.Series) -> pl.Series:
    values = cells.str.to_date("%Y-%m-%d", strict=False, cache=False)
    return values.set(~values.dt.year().is_between(1000, 9999), None)


def spelled_dates(cells: pl.Series, spelling: Spelling) -> pl.Series:
    """The day as it is written, whatever time and zone follow it."""
    local = _parts(cells, spelling.date_order, spelling.locale)["local"]
    return _or_infinite(_or_counted(local, cells, replace(spelling, wall_clock=False)), cells, spelling).dt.date()


def need_date_order(cells: pl.Series, locale: str | None = None) -> pl.Series:
    """Which of these unread cells some `date_order` would read."""
    dmy, mdy, ymd = (_parts(cells, order, locale)["local"].is_not_null() for order in ("dmy", "mdy", "ymd"))
    return (dmy | mdy | ymd) & _parts(cells, None, locale)["local"].is_null()


def _format(form: re.Match[str], spelling: Spelling) -> str:
    day_and_month = ["%d", "%m"] if spelling.date_order == "dmy" else ["%m", "%d"]
    format = "%Y-%m-%d" if form["iso"] else form["between"].join([*day_and_month, "%Y"])
    if form["gap"]:
        format += form["gap"] + ("%H:%M:%S" if form["seconds"] else "%H:%M")
    if form["fraction"]:
        format += {4: ".%3f", 7: ".%6f"}.get(len(form["fraction"]), "%.f")
    return format + {None: "", "Z": "Z"}.get(form["zone"], "%z")


def _or_counted(values: pl.Series, cells: pl.Series, spelling: Spelling) -> pl.Series:
    """With a unit, a number is a count from 1970, even if it could be a date such as 20240301."""
    if spelling.unit is None:
        return values
    counts = numbers.decimals(cells.str.replace(",", ".") if spelling.serial else cells, None)
    return _from_epoch(counts, spelling).zip_with(counts.is_not_null(), values)


def _or_infinite(values: pl.Series, cells: pl.Series, spelling: Spelling) -> pl.Series:
    """The last and first times are the same in every zone."""
    is_last = is_last_time(cells, spelling.unit)
    if spelling.finite:
        return values.set(is_last.is_not_null(), None)
    ends = is_last.replace_strict({True: _LATEST, False: _EARLIEST}, default=None, return_dtype=pl.Int64)
    return ends.cast(_DATETIME).zip_with(is_last.is_not_null(), values)


def _from_epoch(counts: pl.Series, spelling: Spelling) -> pl.Series:
    values = numbers.microseconds(counts, spelling.unit or "us")
    if spelling.serial:  # a fraction of a day is seldom exact, and Excel's days before March 1900 are off by one
        values = (values.set(values < 61 * DAY, None) - _EXCEL_TO_1970 + SECOND // 2) // SECOND * SECOND
    values = _in_range(values.cast(_DATETIME))
    if spelling.wall_clock and spelling.zone != "UTC":
        return _in_range(values.to_frame().select(local_to_utc(pl.first(), spelling.zone)).to_series())
    return values


def _in_range(values: pl.Series) -> pl.Series:
    return values.set(~values.to_physical().is_between(_EARLIEST, _LATEST), None)


def _to_utc(local: pl.Expr, zone: str) -> pl.Expr:
    if zone == "UTC":
        return local
    # 9999-12-31 stands for "never" in many tables, and must stay a date that can be shown.
    return local_to_utc(local, zone).to_physical().clip(_EARLIEST, _LATEST).cast(_DATETIME)


@cache
def _zones() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones()}


def _parts(cells: pl.Series, order: str | None, locale: str | None) -> pl.DataFrame:
    """For each cell: the `local` time, whether it is `zoned`, its offset `east` of UTC and its `zone`'s name."""
    text = cells.str.strip_chars().str.to_lowercase()
    if locale:
        text = locales.in_english(text, locale)
    for pattern, replacement in _REWRITES:
        text = text.str.replace(pattern, replacement)
    return text.str.extract_groups(_PARTS).struct.unnest().select(_from_parts(order))


@cache
def _from_parts(order: str | None) -> list[pl.Expr]:
    hours, minutes = _number("east"), _number("east_minutes").fill_null(0)
    offset = pl.when((hours <= 18) & (minutes < 60)).then(hours * HOUR + minutes * MINUTE)
    named = pl.col("zone").replace_strict(_ZONE_HOURS, default=None, return_dtype=pl.Int64) * HOUR
    return [
        (_day(order).cast(_DATETIME) + _time_of_day().cast(pl.Duration("us"))).alias("local"),
        (pl.col("sign").is_not_null() | pl.col("zone").is_not_null()).alias("zoned"),
        pl.coalesce(pl.when(pl.col("sign") == "-").then(-offset).otherwise(offset), named).alias("east"),
        pl.col("zone"),
    ]


def _day(order: str | None) -> pl.Expr:
    a, b, c = pl.col("a"), pl.col("b"), pl.col("c")
    month_first, month_second = _number("a").is_null(), _number("b").is_null()
    year_first = ~month_first & (a.str.len_bytes() == 4)
    if order == "ymd":
        year_first |= ~month_first & (c.str.len_bytes() <= 2)
    day_first = month_second
    if order == "dmy":
        day_first = ~month_first
    elif order == "mdy":
        month_first |= ~month_second
    elif order is None:  # 29/2/2016 can be read in one way only
        day_first |= (c.str.len_bytes() == 4) & ((_number("a") > 12) | (_number("a") == _number("b")))
        month_first |= (c.str.len_bytes() == 4) & (_number("b") > 12)
    ordered = pl.when(year_first).then(_iso(a, b, c)).when(day_first).then(_iso(c, b, a))
    return ordered.when(month_first).then(_iso(c, a, b)).str.to_date("%Y-%m-%d", strict=False)


def _iso(year: pl.Expr, month: pl.Expr, day: pl.Expr) -> pl.Expr:
    century = pl.when(year < "69").then(pl.lit("20")).otherwise(pl.lit("19"))
    year = pl.when(year.str.len_bytes() == 2).then(century + year).otherwise(year)
    month = month.replace({name: str(number) for name, number in _MONTHS.items()})
    return pl.when((year.str.len_bytes() == 4) & (year != "0000")).then(pl.concat_str(year, month, day, separator="-"))


def _time_of_day() -> pl.Expr:
    hour, minute, second = (_number(part).fill_null(0) for part in ("hour", "minute", "second"))
    half = pl.col("half")
    fraction = pl.col("fraction").str.pad_end(6, "0").str.head(6).cast(pl.Int64).fill_null(0)
    of_day = pl.when(half.is_null()).then(hour).when(hour <= 12).then(hour % 12 + 12 * (half == "p"))
    time = of_day * HOUR + minute * MINUTE + second * SECOND + fraction
    bare_hour = pl.col("hour").is_not_null() & pl.col("minute").is_null() & half.is_null()
    return pl.when((minute < 60) & (second <= 60) & (time <= 24 * HOUR) & ~bare_hour).then(time)


def _number(part: str) -> pl.Expr:
    return pl.col(part).cast(pl.Int64, strict=False)
