"""ServiceNow's XML export: an element a record, named after its table, with an element a field."""

from collections.abc import Iterator
from itertools import chain, islice
from typing import IO
from xml.etree.ElementTree import Element, ParseError, TreeBuilder, XMLParser

import polars as pl
from defusedxml import DefusedXmlException, ElementTree

from scorestream.connectors.files.opening import FileError
from scorestream.connectors.files.tabular import WantedFields, named, trimmed
from scorestream.engine.versions import OFFSET

# What ServiceNow exports along with the records that were asked for.
_COMPANIONS = {"sys_journal_field", "sys_attachment", "sys_attachment_doc", "sys_translated_text", "sys_audit"}
_BATCH = 5_000
_BLOCK = 1 << 16
_DEEPEST = 64


def read_unload(stream: IO[bytes], wanted: WantedFields, name: str | None) -> Iterator[pl.DataFrame]:
    """The records of table `name`, or else of the one table that was exported. OFFSET counts them from 1.

    A reference's label is in the column `FIELD.display_value`.
    """
    table = exported_table(stream, name)
    records = (_fields(record) for record in _records(stream) if record.tag == table)
    seen: dict[str, None] = {}
    first = 1
    while batch := list(islice(records, _BATCH)):
        seen |= dict.fromkeys(chain.from_iterable(batch))
        grid = pl.DataFrame(batch, schema=dict.fromkeys(seen, pl.String)).with_row_index(OFFSET, first)
        yield named(trimmed(grid.cast({OFFSET: pl.Int64})), list(seen), wanted)
        first += len(batch)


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
    try:
        # Entities are declared before the root, so the careful parser, which is slow, need read no further.
        stream.seek(0)
        next(ElementTree.iterparse(stream, events=("start",)))
        stream.seek(0)
        yield from filter(len, _children_of_root(stream))
    except DefusedXmlException:
        raise FileError("it declares XML entities, which are never expanded") from None
    except (ParseError, LookupError, ValueError) as error:
        raise FileError(f"it is not well-formed XML: {error}") from None


def _children_of_root(stream: IO[bytes]) -> Iterator[Element]:
    """Takes them off the growing tree after each block, which spares an event for each element."""
    builder = TreeBuilder()
    document, parser = builder.start("document", {}), XMLParser(target=builder)
    size = _BLOCK
    while block := stream.read(size):
        parser.feed(block)
        _check_depth(document)
        size *= 2  # an unfinished child is checked again after each block, so a long one gets few blocks
        for root in document:
            if finished := root[:-1]:
                del root[:-1]
                size = _BLOCK
                yield from finished
    parser.close()
    yield from document[0]


def _check_depth(document: Element) -> None:
    parents = [document]
    for _ in range(_DEEPEST):
        parents = list(filter(len, chain.from_iterable(parents)))
        if not parents:
            return
    raise FileError(f"its elements nest deeper than the limit of {_DEEPEST}")


def _fields(record: Element) -> dict[str, str | None]:
    if record.get("action") == "DELETE":
        raise FileError(f"it deletes a record of {record.tag}, as an update set does; export the table's list instead")
    fields: dict[str, str | None] = {}
    for field in record:
        text, label = field.text, field.get("display_value")
        if len(field):  # the Table API nests a reference's value beside its link
            text, label = field.findtext("value", text), field.get("display_value", field.findtext("display_value"))
        fields[field.tag] = text
        if label is not None:
            fields[f"{field.tag}.display_value"] = label
    return fields
