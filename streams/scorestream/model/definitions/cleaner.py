"""Models the `cleaner` section. Nothing is deleted unless one of its rules asks for it."""

from typing import Annotated, Literal

from pydantic import Field

from scorestream.model.definitions.table import TimeUnit
from scorestream.model.definitions.values import Age, Model, Names, Seconds, Zone

OWN_ROWS = ("job_logs", "dead_letters", "statistics", "audit", "evidence")
OWN_DATA = ("scores", "versions", *OWN_ROWS)


class Database(Model):
    """Where its URL is found. The URL itself has no place in the definitions, which are stored and shown."""

    url_env: str | None = None
    url_file: str | None = None


class CleanerRule(Model):
    table: str  # of the database, or without one a name in OWN_DATA
    database: str | None = None
    schema_name: str | None = None
    match: str | None = None
    epoch_unit: TimeUnit | None = None  # of a match field that is a number
    timezone: Zone = "UTC"  # of times that carry no zone
    age: Age | None = None
    preset: Literal["servicenow"] | None = None
    only: Names = ()  # the indicators of `scores`, or the tables of `versions`
    where: str | None = None
    query: str | None = None
    cascade: bool | Names = False  # along foreign keys, or from the named `table.field`s too
    chunk_size: Annotated[int, Field(ge=1, le=1_000_000)] | None = None
    active: bool = True

    @property
    def kind(self) -> Literal["scores", "versions", "rows"]:
        if self.database is None and self.table == "scores":
            return "scores"
        return "versions" if self.database is None and self.table == "versions" else "rows"


class Cleaner(Model):
    active: bool = True
    max_producers: Annotated[int, Field(ge=1, le=32)] = 1
    max_consumers: Annotated[int, Field(ge=1, le=32)] = 1  # each keeps one of the database's cores busy
    chunk_timeout: Annotated[Seconds, Field(le=86_400)] = 30
    run_timeout: Seconds = 1200
    lease: Annotated[Seconds, Field(ge=3)] = 15
    databases: dict[str, Database] = Field(default_factory=dict)
    rules: dict[str, CleanerRule] = Field(default_factory=dict)
