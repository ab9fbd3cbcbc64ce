"""Models the `tables` and `domains` sections: where a table's changes arrive, and how they are read."""

import codecs
import re
from datetime import date
from typing import Annotated, Literal

from pydantic import Field, field_validator

from scorestream.cluster_names import DEFAULT, qualified
from scorestream.model.definitions.values import Age, Aggregate, Model, Names, Zone

FieldType = Literal["text", "integer", "decimal", "boolean", "date", "datetime", "duration", "list"]
TimeUnit = Literal["days", "s", "ms", "us", "ns"]
EpochUnit = Literal["days", "s", "ms", "us", "ns", "excel"]
EnvelopeName = Literal[
    "plain", "debezium", "maxwell", "canal", "goldengate", "dms", "cockroach", "salesforce", "servicenow", "sys_audit"
]


class Reference(Model):
    table: str
    field: Names = Field(min_length=1)


class Pull(Model):
    """How a table is read from ServiceNow's Table API. The address and the credentials are in the environment."""

    table: str
    instance: str | None = None  # names its variables
    every: Age = 60
    overlap: Age = 300  # the longest that a change may take to be committed
    compare_every: Age = 86_400
    deletions: bool = True  # whether `sys_audit_delete` is read
    history: bool = True  # whether `sys_audit` is read
    all_domains: bool = False
    page_size: Annotated[int, Field(ge=1, le=10_000)] = 1_000

    @field_validator("table", "instance")
    @classmethod
    def _check_name(cls, name: str | None) -> str | None:
        if name is not None and not (name.isascii() and name.isidentifier()):
            raise ValueError(f"{name!r} is not a name of letters, digits and underscores")
        return name


class DeclaredEnvelope(Model):
    """Dotted paths into a message, and the feed's words for its operations. A list of paths gives the first value."""

    row: str | None = None  # by default the message itself
    old_row: str | None = None
    key: Names = ()  # for a row that lacks it
    operation: str | None = None
    time: Names = ()
    position: Names = ()
    table: Names = ()  # the parts of the upstream table's name
    creates: Names = ()
    updates: Names = ()  # by default, every word that no other list has
    snapshots: Names = ()
    deletes: Names = ()
    truncates: Names = ()
    skips: Names = ()

    @property
    def paths(self) -> tuple[str, ...]:
        paths = (self.operation, self.row, self.old_row, *self.key, *self.time, *self.position, *self.table)
        return tuple(path for path in paths if path is not None)

    @property
    def operations(self) -> dict[str, tuple[str, ...]]:
        lists = ("creates", "updates", "snapshots", "deletes", "truncates", "skips")
        return {name: getattr(self, name) for name in lists}


class RollupDefinition(Model):
    """A parent's field, made of the records of `table` whose `field` holds its key and that meet the conditions."""

    table: str
    field: Names = Field(min_length=1)
    aggregate: Aggregate = "count"
    value: str | None = None
    where: str | None = None
    query: str | None = None


class Table(Model):
    topics: Names = ()
    clusters: Names = Field(default=(DEFAULT,), min_length=1)  # each of them has all the topics
    pull: Pull | None = None
    envelope: EnvelopeName | DeclaredEnvelope = "plain"
    upstream_table: str | None = None  # the one to read from a topic that mixes tables
    upstream_table_field: str = "__table"  # where a plain record names its table
    partial_updates: bool = False
    key: Names = Field(min_length=1)
    updated_at: str | None = None
    sequence: str | None = None
    created_at: str | None = None
    milestones: Names | None = None  # by default, the times that its sources bound by the period
    timezone: Zone = "UTC"
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    epoch_unit: EpochUnit | dict[str, EpochUnit] | None = None  # of times sent as numbers, for all fields or each
    decimal_mark: Literal[".", ","] | None = None
    locale: str | None = None  # of the names of months and days
    list_separator: str = Field(",", min_length=1)
    hours_a_day: float = Field(24, gt=0, le=24)  # with the next, for durations such as 1w 2d
    days_a_week: float | None = Field(None, gt=0, le=7)  # by default 7, or 5 where the days are working days
    encoding: str = "utf-8"
    null_values: Names | dict[str, Names] = ()  # for all fields or each
    fields: dict[str, FieldType] = Field(default_factory=dict)
    renamed: dict[str, str] = Field(default_factory=dict)  # the field that each upstream name is read as
    keep: Literal["all"] | Names = ()
    exclude: Names = ()
    archive: bool = True  # whether whole messages are kept, or only the named fields
    deletes: Literal["apply", "by_time", "ignore"] = "apply"
    complete_from: date | None = None
    references: dict[str, Reference] = Field(default_factory=dict)
    rollups: dict[str, RollupDefinition] = Field(default_factory=dict)
    domain: str | None = None
    renamed_from: Names = ()  # the table's own former names

    @property
    def qualified_topics(self) -> list[str]:
        """Each topic on each cluster, by the name that its inputs have."""
        return [qualified(topic, cluster) for cluster in self.clusters for topic in self.topics]

    @field_validator("topics")
    @classmethod
    def _check_topics(cls, topics: tuple[str, ...]) -> tuple[str, ...]:
        if any("@" in topic for topic in topics):
            raise ValueError("a topic's name has no '@'; name its cluster under 'clusters'")
        return topics

    @field_validator("clusters")
    @classmethod
    def _check_clusters(cls, clusters: tuple[str, ...]) -> tuple[str, ...]:
        # The name is not quoted, since what stands in its place may be an address with a password.
        if not all(re.fullmatch(r"[a-z][a-z0-9_]{0,39}", name) for name in clusters):
            raise ValueError(
                "a cluster's name has up to 40 small letters, digits and '_', such as east_1; "
                "its address goes in SCORESTREAM_CLUSTER_EAST_1_BROKERS"
            )
        if len(set(clusters)) < len(clusters):
            raise ValueError("names a cluster twice")
        return clusters

    @property
    def envelope_name(self) -> str:
        return self.envelope if isinstance(self.envelope, str) else "declared"

    @field_validator("locale")
    @classmethod
    def _check_locale(cls, locale: str | None) -> str | None:
        if locale is None:
            return None
        from babel import Locale, UnknownLocaleError

        try:
            return str(Locale.parse(locale.replace("-", "_")))
        except (ValueError, UnknownLocaleError):
            raise ValueError(f"{locale!r} is not a locale; write one such as es, de or pt_BR") from None

    @field_validator("encoding")
    @classmethod
    def _check_encoding(cls, encoding: str) -> str:
        try:
            codecs.lookup(encoding)
        except LookupError:
            raise ValueError(f"{encoding!r} is not an encoding; try utf-8, utf-16 or windows-1252") from None
        return encoding


class Domains(Model):
    """The tenants or units that records belong to."""

    hierarchy: dict[str, str | None] = {}  # child: parent
    aggregate: str | None = None  # the name of the domain that holds all others
