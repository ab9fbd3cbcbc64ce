"""Models the `dropped` section, and respells a table's name wherever the definitions use it."""

from typing import Any

from scorestream.model.definitions.cleaner import CleanerRule
from scorestream.model.definitions.values import Model, Names


class Dropped(Model):
    """What the store is to delete: the history of these tables, and the entered scores of these indicators."""

    tables: Names = ()
    indicators: Names = ()


def exchanged(name: str, one: str, other: str) -> str:
    return {one: other, other: one}.get(name, name)


def with_tables_exchanged(part: Any, one: str, other: str) -> Any:
    """The definitions, or a part of them, with the two table names in each other's place."""
    if isinstance(part, dict):
        return {name: with_tables_exchanged(entry, one, other) for name, entry in part.items()}
    if isinstance(part, CleanerRule):  # its `table` is one of a database
        only = tuple(exchanged(name, one, other) for name in part.only)
        return part.model_copy(update={"only": only}) if part.kind == "versions" else part
    if not isinstance(part, Model):
        return part
    values = {name: with_tables_exchanged(value, one, other) for name, value in part}
    if isinstance(values.get("table"), str):
        values["table"] = exchanged(values["table"], one, other)
    if isinstance(values.get("tables"), dict):
        values["tables"] = {exchanged(name, one, other): table for name, table in values["tables"].items()}
    return part.model_copy(update=values)
