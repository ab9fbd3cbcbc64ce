"""How a table writes one field's values."""

from dataclasses import dataclass

from scorestream.model.definitions.table import Table, TimeUnit
from scorestream.model.expressions.tree import Type


@dataclass(frozen=True)
class Spelling:
    zone: str = "UTC"
    date_order: str | None = None
    decimal_mark: str | None = None
    unit: TimeUnit | None = None  # of a time or duration that is sent as a number
    wall_clock: bool = False  # such a number counts from 1970 in `zone`, not in UTC
    finite: bool = False  # `infinity` and `-infinity` do not fit


def spelling_of(table: Table, name: str, type: Type) -> Spelling:
    debezium = table.envelope == "debezium"
    unit = table.epoch_unit.get(name) if isinstance(table.epoch_unit, dict) else None
    if unit is None and type == "duration":
        unit = None if debezium else "s"
    elif unit is None and type == "date" and debezium:
        unit = "days"
    elif isinstance(table.epoch_unit, str):
        unit = table.epoch_unit
    finite = name in (table.updated_at, table.sequence)
    # Debezium sends an instant as text with an offset, and as a number only what has no zone in the database.
    return Spelling(table.timezone, table.date_order, table.decimal_mark, unit, wall_clock=debezium, finite=finite)
