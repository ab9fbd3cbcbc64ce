"""Warns where Kafka Connect may be sending a column's default in place of a null."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

from scorestream.features.starter.envelopes import Change
from scorestream.features.starter.messages import parse
from scorestream.features.starter.names import listed
from scorestream.features.starter.topics import latest_messages
from scorestream.logs import printable
from scorestream.model.definitions.model import Definitions
from scorestream.model.definitions.resolve import used_columns
from scorestream.settings import Settings


def defaulted_fields(changes: Iterable[Change]) -> tuple[str, ...]:
    """The fields whose nulls Kafka Connect's JSON converter may have replaced with their defaults.

    A schema is the same whether the converter does so or not. It treats all fields alike, so one null in such a field
    clears them all.
    """
    found: dict[str, None] = {}
    for change in changes:
        members = _row_members(change.schema)
        names = [str(one.get("field")) for one in members if one.get("optional") and one.get("default") is not None]
        if any(row.get(name, "") is None for row in change.rows for name in names):
            return ()
        found |= dict.fromkeys(names)
    return tuple(found)


def defaults_warning(origin: str, fields: Sequence[str]) -> str:
    return printable(
        f"{origin}: Kafka Connect sends the column's default in place of a null in {listed(fields)}, unless the "
        "connector has value.converter.replace.null.with.default=false. The messages that were read do not show "
        "whether it has"
    )


def topic_warnings(settings: Settings, definitions: Definitions, readable: Collection[str]) -> Iterator[str]:
    """About the fields that the definitions use, from the latest messages of the `readable` topics."""
    used: dict[str, set[str]] = {}
    for name, table in definitions.tables.items():
        columns = used_columns(definitions, name)
        for topic in table.topics:
            if topic in readable:
                names = used.setdefault(topic, set())
                names.update(columns, (upstream for upstream, field in table.renamed.items() if field in columns))
    for topic, names in used.items():
        in_json = (one for one in latest_messages(settings, topic) if (one.value or b"").lstrip().startswith(b"{"))
        if fields := [
            name for name in defaulted_fields(parse(one._replace(key=None) for one in in_json)) if name in names
        ]:
            yield defaults_warning(f"topic {topic}", fields)


def _row_members(schema: Any) -> list[dict[str, Any]]:
    """A Kafka Connect schema's fields, or in an envelope those of the new row."""
    fields = schema.get("fields") if isinstance(schema, dict) else None
    members = [member for member in fields if isinstance(member, dict)] if isinstance(fields, list) else []
    rows = (member for member in members if member.get("field") == "after" and "fields" in member)
    return next(map(_row_members, rows), members)
