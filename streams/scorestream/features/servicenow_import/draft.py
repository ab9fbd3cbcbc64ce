"""The definitions as they take shape, and the account of what became of each exported record."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from typing import Any

from scorestream.errors import ScorestreamError
from scorestream.features.servicenow_import.export import Export, XmlRecord
from scorestream.features.starter.names import COLUMNS_OF_SCORES, identifier

Definition = dict[str, Any]

KINDS = {
    "pa_cubes": "source",
    "pa_indicators": "indicator",
    "pa_breakdowns": "breakdown",
    "pa_dimensions": "breakdown source",
    "pa_breakdown_mappings": "breakdown mapping",
    "pa_indicator_breakdowns": "indicator breakdown",
    "pa_indicator_breakdown_excl": "matrix exclusion",
    "pa_bucket_groups": "bucket group",
    "pa_buckets": "bucket",
    "pa_scripts": "script",
    "pa_targets": "target",
    "pa_target_values": "target value",
    "pa_thresholds": "threshold",
    "sysauto_pa": "job",
    "pa_job_indicators": "job indicator",
    "pa_job_indicator_breakdown_ex": "job exclusion",
}


class LeftOut(ScorestreamError):
    """A record cannot be carried over with its meaning. The text says why."""


@dataclass(frozen=True)
class Remark:
    subject: str
    text: str

    def __str__(self) -> str:
        return "".join(char if char.isprintable() else repr(char)[1:-1] for char in f"{self.subject}: {self.text}")


class ImportDraft:
    """`refused` holds the records that failed the check of an earlier draft, each with the problem."""

    def __init__(self, export: Export, refused: Mapping[XmlRecord, str]) -> None:
        self.export = export
        self.sections: defaultdict[str, dict[str, Definition]] = defaultdict(dict)
        self.origins: dict[tuple[str, str], XmlRecord] = {}  # by section and name
        self.unfinished: dict[str, Definition] = {}  # breakdowns that lack only a value
        self.left_out: list[Remark] = []
        self.to_check: list[Remark] = []
        self.accounted: set[XmlRecord] = set()
        self._names: dict[tuple[str, str], str] = {}  # by table and sys_id
        self._refused = refused

    @contextmanager
    def trying(self, record: XmlRecord, *parts: XmlRecord) -> Iterator[None]:
        """Lists the record as left out if the block fails. Its `parts` share its fate."""
        self.accounted.update((record, *parts))
        try:
            yield
        except ScorestreamError as error:
            self.leave_out(record, str(error))

    def admit(self, record: XmlRecord) -> None:
        if record in self._refused:
            raise LeftOut(self._refused[record])
        if record["active"] == "false":
            raise LeftOut("it is inactive")

    def add(self, section: str, record: XmlRecord, definition: Definition, name: str | None = None) -> str:
        """Gives the definition a name of its own, and drops its empty settings."""
        stem = identifier((name or record.name).replace("%", " percent "), section.removesuffix("s"))
        taken, reserved = self.sections[section], COLUMNS_OF_SCORES if section == "breakdowns" else ()
        names = (stem if number == 1 else f"{stem}_{number}" for number in count(1))
        name = next(name for name in names if name not in taken and name not in reserved)
        taken[name] = {key: value for key, value in definition.items() if value not in (None, "", [], {})}
        self.origins[section, name] = record
        self._names[record.table, record.id] = name
        if record.is_shipped:
            self.note(record, "it is not in the export, so it is taken to be as ServiceNow ships it")
        if record["sys_domain"] not in ("", "global"):
            self.note(record, "it belongs to one domain, and here it applies to all")
        return name

    def name_of(self, table: str, id: str, label: str = "") -> str:
        """The name that a record was given. Raises `LeftOut`, for whatever needs it, if it has none."""
        if (table, id) not in self._names:
            raise LeftOut(f"it needs {subject(self.needed(table, id, label))}, which is left out")
        return self._names[table, id]

    def needed(self, table: str, id: str, label: str = "") -> XmlRecord:
        if not id:
            raise LeftOut(f"it names no {KINDS[table]}")
        if (record := self.export.get(table, id)) is None:
            raise LeftOut(f"it needs {KINDS[table]} {label or id!r}, which is not in the export")
        return record

    def leave_out(self, record: XmlRecord, reason: str) -> None:
        self.accounted.add(record)
        self.left_out.append(Remark(subject(record), reason))

    def leave_out_part(self, part: str, record: XmlRecord, reason: str) -> None:
        self.left_out.append(Remark(f"the {part} of {subject(record)}", reason))

    def note(self, about: XmlRecord | str, text: str) -> None:
        self.to_check.append(Remark(about if isinstance(about, str) else subject(about), text))


def subject(record: XmlRecord) -> str:
    return f"{KINDS.get(record.table, record.table)} {record.name[:200]!r}"


def decoded(record: XmlRecord, field: str, meanings: Mapping[str, str]) -> str:
    """What the code in a field stands for. An unknown one is never guessed at."""
    if record[field] not in meanings:
        raise LeftOut(f"its {field} is {record[field]!r}, which is not a known code")
    return meanings[record[field]]
