"""Controls and risks, and the templates of the indicators that watch them."""

from collections.abc import Iterator
from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import AfterValidator, Field, FiniteFloat

from scorestream.definitions.base import Entry, Model
from scorestream.definitions.problems import Report
from scorestream.definitions.scopes import require_type, table_reader
from scorestream.definitions.values import Frequency, Names
from scorestream.expressions.tree import Call, Node, walk
from scorestream.notices import Channel
from scorestream.suggest import did_you_mean

if TYPE_CHECKING:
    from scorestream.definitions.model import Definitions

LARGEST_BATCH = 10_000
LARGEST_SAMPLE = 1_000

Days = Annotated[int, Field(ge=0, le=3650)]

_ON_A_TABLE = ("table", "where", "query", "entity", "sample")
_KEYS = {  # by type of template: those that it needs, and those that it may have besides
    "basic": (("table", "at_target"), (*_ON_A_TABLE, "percentage", "target")),
    "script": (("script",), _ON_A_TABLE),
    "score": (("indicator", "target", "at_target"), ("breakdown", "period")),
    "manual": ((), ("owner", "due_days", "instructions", "target", "at_target")),
}


def _cron(text: str) -> str:
    from cronsim import CronSim, CronSimError

    try:
        CronSim(text, datetime(2000, 1, 1))
    except CronSimError as error:
        raise ValueError(f"{text!r} is not a cron schedule such as '0 2 * * *': {error}") from None
    return text


Cron = Annotated[str, AfterValidator(_cron)]


class Condition(Model):
    where: str | None = None
    query: str | None = None

    def condition(self, d: "Definitions", table: str) -> Node:
        return table_reader(d, table).condition(self.where, self.query)

    def check_condition(self, d: "Definitions", table: str, report: Report) -> None:
        for key in ("where", "query"):
            with report.trying(key):
                _refuse_scripts(table_reader(d, table).condition(**{key: getattr(self, key)}), report, key)


class Sample(Model):
    count: Annotated[int, Field(ge=0, le=LARGEST_SAMPLE)] = 20
    percentage: Annotated[float, Field(gt=0, le=100)] | None = None
    fields: Names = ()


class Template(Condition):
    type: Literal["basic", "script", "score", "manual"] = "basic"
    title: str | None = None
    frequency: Frequency = "daily"
    target: FiniteFloat | None = None
    at_target: Literal["pass", "fail"] | None = None

    table: str | None = None
    entity: str | None = None
    percentage: Condition | None = None
    sample: Sample = Sample()

    script: str | None = None

    indicator: str | None = None
    breakdown: str | None = None
    period: Literal["last", "current"] = "last"

    owner: str | None = None
    due_days: Days = 7
    instructions: str | None = None

    def nodes(self, d: "Definitions") -> Iterator[Node]:
        """All that it reads from its table."""
        if self.table is not None:
            reader = table_reader(d, self.table)
            yield from (part.condition(d, self.table) for part in (self, self.percentage) if part)
            yield from map(reader.field, (*d.tables[self.table].key, *self.sample.fields))
            if self.entity is not None:
                yield reader.value(self.entity)

    def check(self, d: "Definitions", report: Report) -> None:
        needed, allowed = _KEYS[self.type]
        for key in needed:
            if getattr(self, key) is None:
                report.error(f"is needed for a {self.type} indicator", key)
        for key in sorted(self.model_fields_set - {"type", "title", "frequency", *needed, *allowed}):
            report.error(f"does not apply to a {self.type} indicator; is 'type' right?", key)
        if self.frequency == "shift":
            report.error("cannot be 'shift' for a control indicator", "frequency")
        if self.percentage and not (self.target is not None and 0 <= self.target <= 100):
            report.error("must be from 0 to 100, since the indicator is a percentage", "target")
        if self.type == "manual" and (self.target is None) != (self.at_target is None):
            report.error("give both 'target' and 'at_target', or neither")
        if {"count", "percentage"} <= self.sample.model_fields_set:
            report.error("give a count or a percentage, not both", "sample")
        if self.script is not None:
            report.knows("scripts", self.script, d.scripts, "script")
        if self.indicator is not None:
            report.knows("indicators", self.indicator, d.indicators, "indicator")
        if self.breakdown is not None:
            report.knows("breakdowns", self.breakdown, d.breakdowns, "breakdown")
        if self.table is None:
            if self.type == "script" and self.model_fields_set & set(_ON_A_TABLE):
                report.error("is needed for a script that is to be given records", "table")
        elif report.knows("tables", self.table, d.tables, "table"):
            self.check_condition(d, self.table, report)
            if self.percentage:
                self.percentage.check_condition(d, self.table, report.within("percentage"))
            _check_text(d, self.table, self.entity, report, "entity")
            for index, name in enumerate(self.sample.fields):
                with report.trying("sample", "fields", index):
                    table_reader(d, self.table).field(name)


class ItemRecords(Condition):
    """One item for each record that meets the condition. The other three are expressions."""

    table: str
    entity: str | None = None
    title: str | None = None
    owner: str | None = None

    def texts(self, d: "Definitions") -> dict[str, Node]:
        given = {"entity": self.entity, "title": self.title, "owner": self.owner}
        return {key: table_reader(d, self.table).value(text) for key, text in given.items() if text is not None}

    def nodes(self, d: "Definitions") -> list[Node]:
        return [self.condition(d, self.table), *self.texts(d).values()]


class Item(Model):
    kind: Literal["control", "risk"] = "control"
    title: str | None = None
    owner: str | None = None
    entity: str | None = None
    records: ItemRecords | None = None
    templates: Annotated[Names, Field(min_length=1)]

    def check(self, d: "Definitions", report: Report) -> None:
        known = d.controls.templates
        for index, name in enumerate(self.templates):
            if name in self.templates[:index]:
                report.error(f"names {name!r} twice", "templates", index)
            elif name not in known and report.elsewhere("controls", "templates").is_readable(name):
                report.error(f"unknown template {name!r}{did_you_mean(name, known)}", "templates", index)
            elif name in known and (known[name].entity or known[name].breakdown) and not (self.entity or self.records):
                report.error(f"is needed, since the template {name!r} looks at one entity", "entity")
        if self.records and self.entity is not None:
            report.error("comes from each record; give it under 'records'", "entity")
        if self.records and report.knows("tables", self.records.table, d.tables, "records", "table"):
            self.records.check_condition(d, self.records.table, report.within("records"))
            for key in ("entity", "title", "owner"):
                _check_text(d, self.records.table, getattr(self.records, key), report.within("records"), key)


class Reminders(Model):
    channel: Channel
    days_before: Days = 2
    days_overdue: Days = 0


class Controls(Entry):
    schedule: Cron | None = "0 2 * * *"
    close_issues_on_pass: bool = False
    min_batch_size: Annotated[int, Field(ge=1, le=LARGEST_BATCH)] = 500
    max_batches: Annotated[int, Field(ge=1)] = 20
    max_open_tasks: Annotated[int, Field(ge=1)] = 10_000
    hooks: Names = ()
    reminders: Reminders | None = None
    templates: dict[str, Template] = {}
    items: dict[str, Item] = {}

    def check(self, d: "Definitions", name: str, report: Report) -> None:
        for index, hook in enumerate(self.hooks):
            report.knows("scripts", hook, d.scripts, "hooks", index)
        for section, parts in (("templates", self.templates), ("items", self.items)):
            for key, part in parts.items():
                if not (0 < len(key) <= 100 and key.isprintable()) or "/" in key:
                    report.error("a name has 1 to 100 printable characters and no '/'", section, key)
                part.check(d, report.within(section, key))

    def reads(self, d: "Definitions", name: str) -> Iterator[tuple[str, Node]]:
        for part in (*self.templates.values(), *(item.records for item in self.items.values())):
            if part and part.table is not None:
                yield from ((part.table, node) for node in part.nodes(d))


def _check_text(d: "Definitions", table: str, text: str | None, report: Report, key: str) -> None:
    with report.trying(key):
        if text is not None:
            node = table_reader(d, table).value(text)
            require_type(node, ("text", "integer"), "this must be text or an integer")
            _refuse_scripts(node, report, key)


def _refuse_scripts(node: Node, report: Report, key: str) -> None:
    # An expression skips the records for which its script fails, which could pass a control unnoticed.
    if any(isinstance(part, Call) and part.op == "script" for part in walk(node)):
        report.error("cannot call script() in controls; use a template with `type: script`", key)
