"""A table: where its changes arrive and how they are read."""

from datetime import date
from typing import Literal

from scorestream.definitions.base import Model

FieldType = Literal["text", "integer", "decimal", "boolean", "date", "datetime", "duration", "list"]


class Reference(Model):
    table: str
    field: tuple[str, ...]


class Table(Model):
    topics: tuple[str, ...] = ()
    envelope: Literal["plain", "debezium", "maxwell", "canal", "goldengate", "servicenow"] = "plain"
    key: tuple[str, ...]
    updated_at: str | None = None
    sequence: str | None = None
    created_at: str | None = None
    timezone: str = "UTC"
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    decimal_mark: Literal[".", ","] | None = None
    encoding: str = "utf-8"
    null_values: tuple[str, ...] = ()
    fields: dict[str, FieldType] = {}
    keep: tuple[str, ...] | Literal["all"] = ()
    exclude: tuple[str, ...] = ()
    deletes: Literal["apply", "ignore"] = "apply"
    complete_from: date | None = None
    references: dict[str, Reference] = {}
    domain: str | None = None
