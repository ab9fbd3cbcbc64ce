"""ServiceNow's XML export: an element a record, named after its table, with an element a field."""

from collections.abc import Iterator
from itertools import islice
from typing import IO
from xml.etree.ElementTree import Element

import polars as pl
from defusedxml import DefusedXmlException, ElementTree

from scorestream.engine.versions import OFFSET
from scorestream.files.header import Wanted, named
from scorestream.files.opening import FileError

# What ServiceNow exports along with the records that were asked for.
_COMPANIONS = {"sys_journal_field", "sys_attachment", "sys_attachment_doc", "sys_translated_text", "sys_audit"}
_BATCH = 5_000
_DEEPEST = 64


def read_unload(stream: IO[bytes], wanted: Wanted, name: str | None) -> Iterator[pl.DataFrame]:
    """The records of table `name`, or else of the one table that was exported. OFFSET counts them from 1.

    A reference's label is in the column `FIELD.display_value`.
    """
    table = exported_table(stream, name)
    records = enumerate((_fields(record) for record in _records(stream) if record.tag == table), 1)
    seen: dict[str, None] = {}
    while batch := list(islice(records, _BATCH)):
        seen |= {name: None for _, fields in batch for name in fields}
        grid = pl.DataFrame([fields for _, fields in batch], schema=dict.fromkeys(seen, pl.String))
        yield named(grid.insert_column(0, pl.Series(OFFSET, [number for number, _ in batch])), list(seen), wanted)


def exported_table(stream: IO[bytes], name: str | None) -> str:
    tags: dict[str, None] = {}
    for record in _records(stream):
        if record.tag == name:
            return name
        tags[record.tag] = None
    if not tags:
        raise FileError("it has no records, each an element under the root with an element a field")
    asked_for = [tag for tag in tags if tag not in _COMPANIONS] or list(tags)
    if name in _COMPANIONS or len(asked_for) > 1:
        raise FileError(f"it holds the tables {', '.join(list(tags)[:12])}; name one in the table's `upstream_table`")
    return asked_for[0]


def _records(stream: IO[bytes]) -> Iterator[Element]:
    stream.seek(0)
    path: list[Element] = []
    try:
        for event, element in ElementTree.iterparse(stream, events=("start", "end")):
            if event == "start":
                path.append(element)
                if len(path) > _DEEPEST:
                    raise FileError(f"its elements nest deeper than the limit of {_DEEPEST}")
                continue
            path.pop()
            if len(path) == 1:
                if len(element):
                    yield element
                path[0].clear()
    except DefusedXmlException:
        raise FileError("it declares XML entities, which are never expanded") from None
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise FileError(f"it is not well-formed XML: {error}") from None


def _fields(record: Element) -> dict[str, str | None]:
    if record.get("action") == "DELETE":
        raise FileError(f"it deletes a record of {record.tag}, as an update set does; export the table's list instead")
    fields: dict[str, str | None] = {}
    for field in record:
        # The Table API nests a reference's value beside its link.
        fields[field.tag] = (field.findtext("value", field.text) or "").strip() or None
        label = field.get("display_value", field.findtext("display_value"))
        if label is not None:
            fields[f"{field.tag}.display_value"] = label.strip() or None
    return fields
