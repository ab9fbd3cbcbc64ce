"""The table cleaner's rules. Nothing is deleted unless one of them asks for it."""

import re
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import BeforeValidator, Field

from scorestream.clock import DAY, HOUR, MINUTE, SECOND
from scorestream.definitions.base import Entry, Model
from scorestream.definitions.problems import Report
from scorestream.definitions.table import TimeUnit
from scorestream.definitions.values import Names, Zone
from scorestream.suggest import did_you_mean

if TYPE_CHECKING:
    from scorestream.definitions.model import Definitions

OWN_ROWS = ("job_logs", "dead_letters", "statistics", "audit", "evidence")
OWN_DATA = ("scores", "versions", *OWN_ROWS)

_UNITS = {"second": SECOND, "minute": MINUTE, "hour": HOUR, "day": DAY, "week": 7 * DAY, "year": 366 * DAY}
_ABOUT_A_DATABASE = ("match", "epoch_unit", "timezone", "cascade", "schema_name")
_ABOUT_ROWS = ("where", "query", "chunk_size")


def _seconds(value: object) -> object:
    if not isinstance(value, str) or value.isdecimal():
        return value
    if not (match := re.fullmatch(rf"(\d{{1,12}}) ?({'|'.join(_UNITS)})s?", value.strip().lower())):
        raise ValueError(f"{value!r} is not a length of time; write seconds, or one such as '30 days'")
    return int(match[1]) * _UNITS[match[2]] // SECOND


Seconds = Annotated[int, BeforeValidator(_seconds), Field(ge=1, le=200 * 366 * 86_400)]


class Database(Model):
    """Where its URL is found. The URL itself has no place in the definitions, which are stored and shown."""

    url_env: str | None = None
    url_file: str | None = None


class Rule(Model):
    table: str  # of the database, or without one a name in OWN_DATA
    database: str | None = None
    schema_name: str | None = None
    match: str | None = None
    epoch_unit: TimeUnit | None = None  # of a match field that is a number
    timezone: Zone = "UTC"  # of times that carry no zone
    age: Seconds | None = None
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


class Cleaner(Entry):
    active: bool = True
    max_producers: Annotated[int, Field(ge=1, le=32)] = 1
    max_consumers: Annotated[int, Field(ge=1, le=32)] = 3
    chunk_timeout: Annotated[Seconds, Field(le=86_400)] = 30
    run_timeout: Seconds = 1200
    lease: Annotated[Seconds, Field(ge=3)] = 15
    databases: dict[str, Database] = Field(default_factory=dict)
    rules: dict[str, Rule] = Field(default_factory=dict)

    def check(self, d: "Definitions", name: str, report: Report) -> None:
        for label, database in self.databases.items():
            if (database.url_env is None) == (database.url_file is None):
                report.error("needs one of 'url_env' and 'url_file'", "databases", label)
            elif "://" in (database.url_env or database.url_file or ""):
                report.error("'url_env' and 'url_file' say where the URL is, and must not hold it", "databases", label)
        for label, rule in self.rules.items():
            if not (0 < len(label) <= 200 and label.isprintable()):
                report.error("a name has 1 to 200 printable characters", "rules", label)
            self._check_rule(d, rule, report.within("rules", label))

    def _check_rule(self, d: "Definitions", rule: Rule, report: Report) -> None:
        misplaced = {"rows": ("preset", "only"), "scores": _ABOUT_ROWS, "versions": _ABOUT_ROWS}[rule.kind]
        for key in (*misplaced, *(_ABOUT_A_DATABASE if rule.database is None else ())):
            if getattr(rule, key) != Rule.model_fields[key].default:
                report.error(f"does not apply to a rule for {rule.table!r}", key)
        if (rule.age is None) == (rule.preset is None) and report.is_readable("age") and report.is_readable("preset"):
            report.error("needs an 'age'" + ("" if rule.kind == "rows" else " or a 'preset', and not both"))
        if rule.database is None and rule.table not in OWN_DATA:
            hint = did_you_mean(rule.table, OWN_DATA) or f"; without a 'database' it is one of {', '.join(OWN_DATA)}"
            report.error(f"unknown table {rule.table!r}{hint}", "table")
        elif rule.database is not None:
            if rule.database not in self.databases:
                hint = did_you_mean(rule.database, self.databases)
                report.error(f"unknown database {rule.database!r}{hint}", "database")
            if rule.match is None:
                report.error("is missing; name the field whose age counts", "match")
        for index, name in enumerate(rule.only if rule.kind != "rows" else ()):
            section, names = ("indicators", d.indicators) if rule.kind == "scores" else ("tables", d.tables)
            report.knows(section, name, names, "only", index)
        for index, name in enumerate(() if isinstance(rule.cascade, bool) else rule.cascade):
            if "." not in name:
                report.error(f"{name!r} is not a table and its field, such as comments.ticket_id", "cascade", index)
        if rule.where is not None:
            from scorestream.expressions.sql import read_syntax

            with report.trying("where"):  # its fields and their types are known only to the database
                read_syntax(rule.where)
