"""Checks controls, risks and the templates of their indicators."""

from scorestream.model.definitions.checks.common import check_schedule
from scorestream.model.definitions.controls import Controls, Item, RecordFilter, Template
from scorestream.model.definitions.model import Definitions
from scorestream.model.definitions.names import fields_behind
from scorestream.model.definitions.problems import CheckReport
from scorestream.model.definitions.scopes import require_type, table_parser
from scorestream.model.expressions.tree import Call, Node, Rollup, bounds, fields, walk
from scorestream.suggest import did_you_mean

_ON_A_TABLE = ("table", "where", "query", "entity", "sample")
_KEYS = {  # by type of template: those that it needs, and those that it may have besides
    "basic": (("table", "at_target"), (*_ON_A_TABLE, "percentage", "target")),
    "script": (("script",), _ON_A_TABLE),
    "score": (("indicator", "target", "at_target"), ("breakdown", "period")),
    "manual": ((), ("owner", "due_days", "instructions", "target", "at_target")),
}


def check_controls(d: Definitions, controls: Controls, name: str, report: CheckReport) -> None:
    check_schedule(controls.schedule, report)
    report.knows_each("scripts", controls.hooks, d.scripts, "hooks")
    for section, parts in (("templates", controls.templates), ("items", controls.items)):
        for key, part in parts.items():
            if not (0 < len(key) <= 100 and key.isprintable()) or "/" in key:
                report.error("a name has 1 to 100 printable characters and no '/'", section, key)
            if isinstance(part, Template):
                _check_template(d, part, report.within(section, key))
            else:
                _check_item(d, part, report.within(section, key))


def _check_template(d: Definitions, template: Template, report: CheckReport) -> None:
    needed, allowed = _KEYS[template.type]
    for key in needed:
        if getattr(template, key) is None:
            report.error(f"is needed for a {template.type} indicator", key)
    for key in sorted(template.model_fields_set - {"type", "title", "frequency", *needed, *allowed}):
        report.error(f"does not apply to a {template.type} indicator; is 'type' right?", key)
    if template.frequency == "shift":
        report.error("cannot be 'shift' for a control indicator", "frequency")
    if template.percentage and not (template.target is not None and 0 <= template.target <= 100):
        report.error("must be from 0 to 100, since the indicator is a percentage", "target")
    if template.type == "manual" and (template.target is None) != (template.at_target is None):
        report.error("give both 'target' and 'at_target', or neither")
    if {"count", "percentage"} <= template.sample.model_fields_set:
        report.error("give a count or a percentage, not both", "sample")
    if template.script is not None:
        report.knows("scripts", template.script, d.scripts, "script")
    if template.indicator is not None:
        report.knows("indicators", template.indicator, d.indicators, "indicator")
    if template.breakdown is not None:
        report.knows("breakdowns", template.breakdown, d.breakdowns, "breakdown")
    if template.table is None:
        if template.type == "script" and template.model_fields_set & set(_ON_A_TABLE):
            report.error("is needed for a script that is to be given records", "table")
    elif report.knows("tables", template.table, d.tables, "table"):
        _check_filter(d, template, template.table, report)
        if template.percentage:
            _check_filter(d, template.percentage, template.table, report.within("percentage"))
        _check_text(d, template.table, template.entity, report, "entity")
        for index, name in enumerate(template.sample.fields):
            with report.trying("sample", "fields", index):
                _check_usable(d, template.table, table_parser(d, template.table).field(name), report, "sample")


def _check_item(d: Definitions, item: Item, report: CheckReport) -> None:
    known = d.controls.templates
    for index, name in enumerate(item.templates):
        if name in item.templates[:index]:
            report.error(f"names {name!r} twice", "templates", index)
        elif name not in known and report.elsewhere("controls", "templates").is_readable(name):
            report.error(f"unknown template {name!r}{did_you_mean(name, known)}", "templates", index)
        elif name in known and (known[name].entity or known[name].breakdown) and not (item.entity or item.records):
            report.error(f"is needed, since the template {name!r} looks at one entity", "entity")
    if item.records and item.entity is not None:
        report.error("comes from each record; give it under 'records'", "entity")
    if item.records and report.knows("tables", item.records.table, d.tables, "records", "table"):
        _check_filter(d, item.records, item.records.table, report.within("records"))
        for key in ("entity", "title", "owner"):
            _check_text(d, item.records.table, getattr(item.records, key), report.within("records"), key)


def _check_filter(d: Definitions, part: RecordFilter, table: str, report: CheckReport) -> None:
    for key in ("where", "query"):
        with report.trying(key):
            _check_usable(d, table, table_parser(d, table).condition(**{key: getattr(part, key)}), report, key)


def _check_text(d: Definitions, table: str, text: str | None, report: CheckReport, key: str) -> None:
    with report.trying(key):
        if text is not None:
            node = table_parser(d, table).value(text)
            require_type(node, ("text", "integer"), "this must be text or an integer")
            _check_usable(d, table, node, report, key)


def _check_usable(d: Definitions, table: str, node: Node, report: CheckReport, key: str) -> None:
    for _, field in fields_behind(d.tables, table, fields(node)):
        if isinstance(field, Rollup) and any(map(bounds, field.nodes)):
            report.error(f"cannot read the rollup {field.name!r} in controls, since it reads a period bound", key)
    # An expression skips the records for which its script fails, which could pass a control unnoticed.
    if any(isinstance(part, Call) and part.op == "script" for part in walk(node)):
        report.error("cannot call script() in controls; use a template with `type: script`", key)
