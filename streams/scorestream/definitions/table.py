"""A table: where its changes arrive and how they are read."""

from datetime import date
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from scorestream.definitions.base import Model

FieldType = Literal["text", "integer", "decimal", "boolean", "date", "datetime", "duration", "list"]
EpochUnit = Literal["s", "ms", "us", "ns"]

Names = Annotated[tuple[str, ...], BeforeValidator(lambda given: (given,) if isinstance(given, str) else given)]


class Reference(Model):
    table: str
    field: Names = Field(min_length=1)


class Table(Model):
    topics: Names = ()
    envelope: Literal["plain", "debezium", "maxwell", "canal", "goldengate", "servicenow", "sys_audit"] = "plain"
    upstream_table: str | None = None  # the one to read from a topic that mixes tables
    partial_updates: bool = False
    key: Names = Field(min_length=1)
    updated_at: str | None = None
    sequence: str | None = None
    created_at: str | None = None
    timezone: str = "UTC"
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    epoch_unit: EpochUnit | dict[str, EpochUnit] | None = None  # of times sent as numbers, for all fields or each
    decimal_mark: Literal[".", ","] | None = None
    encoding: str = "utf-8"
    null_values: tuple[str, ...] = ()
    fields: dict[str, FieldType] = {}
    keep: tuple[str, ...] | Literal["all"] = ()
    exclude: Names = ()
    deletes: Literal["apply", "ignore"] = "apply"
    complete_from: date | None = None
    references: dict[str, Reference] = {}
    domain: str | None = None
