"""How a table writes one field's values, and how Debezium writes PostgreSQL's `infinity` and `-infinity`."""

from dataclasses import dataclass

import polars as pl

from scorestream.model.definitions.table import Table, TimeUnit
from scorestream.model.expressions.tree import Type

# PostgreSQL's JDBC driver has its own numbers for the infinities. Later connectors send the ends of a 64-bit integer.
_DRIVER = {9_223_372_036_825_200_000: True, -9_223_372_036_832_400_000: False}
_ANY_UNIT = {**_DRIVER, 2**63 - 1: True, -(2**63): False, 1 - 2**63: False}
_MILLIS = {count // 1000: is_last for count, is_last in _ANY_UNIT.items()}
_NANOS = {(count * 1000 + 2**63) % 2**64 - 2**63: is_last for count, is_last in _DRIVER.items()}  # overflowed
# Some overflowed 32 bits, so the sign does not tell.
_DAYS = {2_146_033_979: True, -2_147_472_692: True, -2_147_472_691: False, 2**31 - 1: True, -(2**31): False}
_DAYS |= dict.fromkeys((-622_191_234, -622_191_233), True) | dict.fromkeys((-625_821_272, -625_821_271), False)
_BY_UNIT: dict[TimeUnit | None, dict[int, bool]] = {None: _MILLIS, "ms": _MILLIS, "ns": _NANOS, "days": _MILLIS | _DAYS}

_LAST = r"(?i)^\s*(?:\+?infinity\s*$|\+?(?:294247|292278994|5877611|999999999)-[0-9]{2}-|-5877611-06-21)"
_FIRST = r"(?i)^\s*(?:-infinity\s*$|-(?:290308|292275055|5877611|999999999)-[0-9]{2}-|[-+]?292269055-12-)"


@dataclass(frozen=True)
class Spelling:
    zone: str = "UTC"
    date_order: str | None = None
    decimal_mark: str | None = None
    unit: TimeUnit | None = None  # of a time or duration that is sent as a number
    wall_clock: bool = False  # such a number counts from 1970 in `zone`, not in UTC
    finite: bool = False  # `infinity` and `-infinity` do not fit
    serial: bool = False  # such a number is Excel's, which counts from the end of 1899
    locale: str | None = None
    list_separator: str = ","
    hours_a_day: float = 24
    days_a_week: float = 7


def spelling_of(table: Table, name: str, type: Type) -> Spelling:
    debezium = table.envelope == "debezium"
    unit = table.epoch_unit.get(name) if isinstance(table.epoch_unit, dict) else None
    if unit is None and type == "duration":
        unit = None if debezium else "s"
    elif unit is None and type == "date" and debezium:
        unit = "days"
    elif isinstance(table.epoch_unit, str):
        unit = table.epoch_unit
    elif unit is None and table.envelope == "salesforce":
        unit = "ms"
    finite = name in (table.updated_at, table.sequence)
    # Debezium sends an instant as text with an offset, and as a number only what has no zone in the database.
    return Spelling(
        table.timezone,
        table.date_order,
        table.decimal_mark,
        "days" if unit == "excel" else unit,
        wall_clock=debezium or unit == "excel",
        finite=finite,
        serial=unit == "excel",
        locale=table.locale,
        list_separator=table.list_separator,
        hours_a_day=table.hours_a_day,
        days_a_week=table.days_a_week or (7 if table.hours_a_day == 24 else 5),
    )


def infinite_counts(unit: TimeUnit | None) -> dict[int, bool]:
    """The numbers that are no count of this unit: True for `infinity`, and False for `-infinity`."""
    return _ANY_UNIT | _BY_UNIT.get(unit, {})


def is_last_time(cells: pl.Series, unit: TimeUnit | None) -> pl.Series:
    """True for `infinity`, False for `-infinity`, and null for any other cell."""
    cell, numbers = pl.first(), {str(count): last for count, last in infinite_counts(unit).items()}
    counted = cell.replace_strict(numbers, default=None, return_dtype=pl.Boolean)
    written = pl.when(cell.str.contains(_LAST)).then(True).when(cell.str.contains(_FIRST)).then(False)
    return cells.to_frame().select(written.otherwise(counted)).to_series()
