"""Between instants and the wall clock of a zone, on columns of datetimes that carry no zone."""

import polars as pl

_ONE_DAY = pl.duration(days=1, time_unit="us")


def utc_to_local(moment: pl.Expr, zone: str) -> pl.Expr:
    if zone == "UTC":
        return moment
    return moment.dt.replace_time_zone("UTC").dt.convert_time_zone(zone).dt.replace_time_zone(None)


def local_to_utc(wall: pl.Expr, zone: str) -> pl.Expr:
    """A skipped time moves forward by the gap, and a repeated one takes its first occurrence."""
    if zone == "UTC":
        return wall

    def place(time: pl.Expr) -> pl.Expr:
        local = time.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
        return local.dt.convert_time_zone("UTC").dt.replace_time_zone(None)

    return pl.coalesce(place(wall), place(wall - _ONE_DAY) + _ONE_DAY)


def day_start(day: pl.Expr, zone: str, after_midnight: int) -> pl.Expr:
    return local_to_utc(day.cast(pl.Datetime("us")) + pl.duration(microseconds=after_midnight), zone)


def day_of(moment: pl.Expr, zone: str, after_midnight: int) -> pl.Expr:
    """The last day whose `day_start` is at or before the moment."""
    day = (utc_to_local(moment, zone) - pl.duration(microseconds=after_midnight)).dt.date()
    if zone == "UTC" or not after_midnight:
        return day
    # The wall clock misleads when the day's start is itself skipped or repeated.
    early = moment < day_start(day, zone, after_midnight)
    late = moment >= day_start(day + _ONE_DAY, zone, after_midnight)
    return (day.cast(pl.Int32) - early.cast(pl.Int32) + late.cast(pl.Int32)).cast(pl.Date)
