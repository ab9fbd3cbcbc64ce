"""All that ever arrived for one table, and the changes that it comes to under any definitions. It is plain Python."""

from dataclasses import dataclass, field
from datetime import datetime
from fractions import Fraction

from tests.support.oracle_model import UNREADABLE, Change, Table
from tests.support.oracle_time import instant_of
from tests.support.oracle_versions import versions

PARTITIONS = 2


@dataclass(frozen=True)
class Reading:
    """The settings of the table, and the fields that its indicators read."""

    name: str = "t"
    key: tuple = ("id",)
    updated_at: str | None = "at"
    sequence: str | None = None
    timezone: str = "UTC"
    deletes: str = "apply"
    upstream_table: str | None = None
    null_values: tuple = ()
    value: str = "cost"  # the upstream name
    value_as: str | None = None  # the name that it is renamed to
    type: str = "decimal"
    group: str = "team"


@dataclass(frozen=True)
class Message:
    partition: int
    sent: int
    row: dict
    is_tombstone: bool = False


@dataclass
class Load:
    rows: list
    time: int
    is_snapshot: bool
    file: str
    undone: bool = False


@dataclass
class History:
    messages: list = field(default_factory=list)
    loads: list = field(default_factory=list)
    erased: list = field(default_factory=list)  # the fields of each record's key at the time, with their values

    def is_erased(self, row):
        return any(key.items() <= row.items() for key in self.erased)

    def table(self, reading):
        """For the oracle. Every row is a version, also one that says nothing new."""
        table = Table(("value", "group"), [], updated_at=reading.updated_at, sequence=reading.sequence)
        for offset, message in enumerate(self.messages):
            place = {"log": message.partition, "offset": offset}
            if not message.is_tombstone:
                table.changes += self._version(reading, message.row, message.sent, **place)
            elif reading.deletes == "apply" and not reading.upstream_table and not self.is_erased(message.row):
                table.changes.append(Change("tombstone", _key(reading, message.row), message.sent, **place))
        snapshots = {}
        for log, load in enumerate(self.loads, PARTITIONS):
            if not load.undone:
                own = [
                    change
                    for line, row in enumerate(load.rows, 1)
                    for change in self._version(reading, row, load.time, log=log, offset=line, form="row")
                ]
                table.changes += own
                snapshots |= {load.time: (log, own)} if load.is_snapshot and reading.deletes == "apply" else {}
        for at, (log, own) in sorted(snapshots.items()):
            table.changes += _implied(table, at, log, own)
        return table

    def _version(self, reading, row, time, **more):
        if self.is_erased(row) or reading.upstream_table not in (None, row["__table"]):
            return []
        cells = {name: None if text in ("", *reading.null_values) else text for name, text in row.items()}
        if reading.updated_at:
            time = instant_of(datetime.fromisoformat(row[reading.updated_at]), reading.timezone)
        values = {"value": _number(cells[reading.value], reading.type), "group": cells[reading.group]}
        sequence = int(row[reading.sequence]) if reading.sequence else None
        return [Change("u", _key(reading, row), time, sequence, values, **more)]


def _key(reading, row):
    return " ".join(row[name] for name in reading.key)


def _number(text, kind):
    if text is None:
        return None
    return UNREADABLE if text == "n/a" or (kind == "integer" and "." in text) else Fraction(text)


def _implied(table, at, log, held):
    """A record that the snapshot lacks is deleted at its time, and one that an earlier snapshot deleted comes back."""
    found = []
    for key in {change.key for change in table.changes}:
        past = [version for version in versions(table, key) if version.at <= at]
        rows = sorted((one for one in held if one.key == key), key=lambda one: (one.at, one.sequence, one.offset))
        if not past:
            continue
        deleted_at = past[-1].deleted_at
        if not rows and (deleted_at is None or deleted_at > at):
            found.append(Change("d", key, at, log=log, form="row"))
        rows = [row for row in rows if row.at <= at]
        if rows and any(one.kind == "d" and one.key == key and one.at == deleted_at for one in table.changes):
            found.append(Change("u", key, at, rows[-1].sequence, rows[-1].row, log, rows[-1].offset, "row"))
    return found
