"""Checks the table cleaner's databases and rules."""

from scorestream.model.definitions.cleaner import OWN_DATA, Cleaner, CleanerRule
from scorestream.model.definitions.model import Definitions
from scorestream.model.definitions.problems import CheckReport
from scorestream.suggest import did_you_mean

_ABOUT_A_DATABASE = ("match", "epoch_unit", "timezone", "cascade", "schema_name")
_ABOUT_ROWS = ("where", "query", "chunk_size")


def check_cleaner(d: Definitions, cleaner: Cleaner, name: str, report: CheckReport) -> None:
    for label, database in cleaner.databases.items():
        if (database.url_env is None) == (database.url_file is None):
            report.error("needs one of 'url_env' and 'url_file'", "databases", label)
        elif "://" in (database.url_env or database.url_file or ""):
            report.error("'url_env' and 'url_file' say where the URL is, and must not hold it", "databases", label)
    for label, rule in cleaner.rules.items():
        if not (0 < len(label) <= 200 and label.isprintable()):
            report.error("a name has 1 to 200 printable characters", "rules", label)
        _check_rule(d, cleaner, rule, report.within("rules", label))


def _check_rule(d: Definitions, cleaner: Cleaner, rule: CleanerRule, report: CheckReport) -> None:
    misplaced = {"rows": ("preset", "only"), "scores": _ABOUT_ROWS, "versions": _ABOUT_ROWS}[rule.kind]
    for key in (*misplaced, *(_ABOUT_A_DATABASE if rule.database is None else ())):
        if getattr(rule, key) != CleanerRule.model_fields[key].default:
            report.error(f"does not apply to a rule for {rule.table!r}", key)
    if (rule.age is None) == (rule.preset is None) and report.is_readable("age") and report.is_readable("preset"):
        report.error("needs an 'age'" + ("" if rule.kind == "rows" else " or a 'preset', and not both"))
    if rule.database is None and rule.table not in OWN_DATA:
        hint = did_you_mean(rule.table, OWN_DATA) or f"; without a 'database' it is one of {', '.join(OWN_DATA)}"
        report.error(f"unknown table {rule.table!r}{hint}", "table")
    elif rule.database is not None:
        if rule.database not in cleaner.databases:
            hint = did_you_mean(rule.database, cleaner.databases)
            report.error(f"unknown database {rule.database!r}{hint}", "database")
        if rule.match is None:
            report.error("is missing; name the field whose age counts", "match")
    if rule.kind != "rows":
        section, names = ("indicators", d.indicators) if rule.kind == "scores" else ("tables", d.tables)
        report.knows_each(section, rule.only, names, "only")
    for index, name in enumerate(() if isinstance(rule.cascade, bool) else rule.cascade):
        if "." not in name:
            report.error(f"{name!r} is not a table and its field, such as comments.ticket_id", "cascade", index)
    if rule.where is not None:
        from scorestream.model.expressions.sql import read_syntax

        with report.trying("where"):  # its fields and their types are known only to the database
            read_syntax(rule.where)
