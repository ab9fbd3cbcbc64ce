"""The records in ServiceNow's XML: source-control files, list exports and update sets."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree.ElementTree import Element

from defusedxml import DefusedXmlException, ElementTree

from scorestream.errors import ScorestreamError

MAX_FILE_BYTES = 200_000_000

_ROOTS = ("record_update", "unload", "xml")
_BOOKKEEPING = ("sys_remote_update_set", "sys_update_version", "sys_translated_text")


@dataclass(eq=False)
class XmlRecord:
    table: str
    id: str
    fields: dict[str, str]
    labels: dict[str, str] = field(default_factory=dict)  # of references: the name of the record pointed to
    is_deleted: bool = False
    is_shipped: bool = False  # not exported, but known to come with ServiceNow

    def __getitem__(self, name: str) -> str:
        """Empty for a field that the record lacks, since fields vary by release."""
        return self.fields.get(name, "")

    def label(self, reference: str) -> str:
        return self.labels.get(reference) or self[reference]

    @property
    def name(self) -> str:
        """Its own, or else that of the records which it links."""
        linked = " / ".join(
            self.label(name) for name in ("job", "job_indicator", "target", "indicator", "breakdown") if self[name]
        )
        return self["name"] or linked or self["label"] or self["sys_name"] or self.id


class Export:
    """One version of each record. Deleted ones are in `records`, but are not found by look-ups."""

    def __init__(self, records: Iterable[XmlRecord]) -> None:
        self.records = list(records)
        self._tables: defaultdict[str, dict[str, XmlRecord]] = defaultdict(dict)
        self._links: dict[tuple[str, str], defaultdict[str, list[XmlRecord]]] = {}
        for record in sorted(self.records, key=lambda record: (_order(record), record.name, record.id)):
            if not record.is_deleted:
                self._tables[record.table][record.id] = record

    def all(self, table: str) -> list[XmlRecord]:
        return list(self._tables[table].values())

    def get(self, table: str, id: str) -> XmlRecord | None:
        return self._tables[table].get(id)

    def pointing(self, table: str, reference: str, id: str) -> list[XmlRecord]:
        """The records of `table` whose field `reference` holds `id`."""
        if (table, reference) not in self._links:
            self._links[table, reference] = defaultdict(list)
            for record in self.all(table):
                self._links[table, reference][record[reference]].append(record)
        return self._links[table, reference][id]


def read_records(path: Path) -> list[XmlRecord]:
    """The latest version of each record in a file, or in the XML files under a folder."""
    paths = [path]
    if path.is_dir() and not (paths := sorted(p for p in path.rglob("*.[xX][mM][lL]") if p.is_file())):
        raise ScorestreamError(f"there is no XML file under {path}")
    versions = sorted((version for file in paths for version in _versions_in(file)), key=lambda version: version[0])
    return list({(record.table, record.id): record for _, record in versions}.values())


def _versions_in(path: Path) -> Iterator[tuple[tuple[str, str], XmlRecord]]:
    """Each record, after the time at which it was written."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise ScorestreamError(f"cannot read {path}: {error.strerror}") from None
    if len(content) > MAX_FILE_BYTES:
        raise ScorestreamError(f"{path} is larger than the limit of {MAX_FILE_BYTES // 10**6} MB")
    for record in _records(content, str(path)):
        if record.table != "sys_update_xml":
            yield (record["sys_updated_on"], ""), record
        elif record["payload"]:
            for carried in _records(record["payload"], f"the payload of {record.name!r} in {path}"):
                carried.is_deleted |= record["action"] == "DELETE"
                yield (record["sys_updated_on"], record["sys_recorded_at"]), carried


def _records(content: bytes | str, origin: str) -> Iterator[XmlRecord]:
    try:
        root = ElementTree.fromstring(content)
    except DefusedXmlException:
        raise ScorestreamError(f"{origin} declares XML entities, which are never expanded") from None
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise ScorestreamError(f"{origin} is not well-formed XML: {error}") from None
    for place, element in enumerate(root if root.tag in _ROOTS else [root]):
        if len(element) and element.tag not in _BOOKKEEPING:
            yield _record(element, f"{origin}, record {place + 1}")


def _record(element: Element, place: str) -> XmlRecord:
    # A condition is its element's leading text; the <item> children only repeat it.
    fields = {child.tag: (child.text or "").strip() for child in element}
    labels = {child.tag: label for child in element if (label := child.get("display_value"))}
    return XmlRecord(element.tag, fields.get("sys_id") or place, fields, labels, element.get("action") == "DELETE")


def _order(record: XmlRecord) -> int:
    return int(record["order"]) if record["order"].isdecimal() and len(record["order"]) < 10 else 0
