"""Checks what the definitions mean, once they have the right shape. A new section's check is listed here."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from scorestream.errors import ScorestreamError
from scorestream.model.definitions import resolve
from scorestream.model.definitions.alerts import Alerts, Target
from scorestream.model.definitions.checks.alerts import check_alerts, check_target
from scorestream.model.definitions.checks.cleaner import check_cleaner
from scorestream.model.definitions.checks.controls import check_controls
from scorestream.model.definitions.checks.dashboards import check_dashboard
from scorestream.model.definitions.checks.indicators import check_breakdown, check_indicator, check_job, check_source
from scorestream.model.definitions.checks.renaming import check_renaming
from scorestream.model.definitions.checks.tables import check_domains, check_table
from scorestream.model.definitions.cleaner import Cleaner
from scorestream.model.definitions.controls import Controls
from scorestream.model.definitions.dashboards import Dashboard
from scorestream.model.definitions.indicator import Breakdown, Indicator, JobDefinition, Source
from scorestream.model.definitions.model import Definitions, entries, memoized
from scorestream.model.definitions.names import named_fields
from scorestream.model.definitions.problems import CheckReport
from scorestream.model.definitions.table import Domains, Table
from scorestream.model.definitions.values import Model
from scorestream.model.expressions.build import warnings_about
from scorestream.suggest import closest

_MAX_NAME = 200

# Each is given the definitions, the entry, its name and its report. Other entries may be wrong too.
_CHECKS: dict[type[Model], Callable[[Definitions, Any, str, CheckReport], None]] = {
    Table: check_table,
    Domains: check_domains,
    Source: check_source,
    Breakdown: check_breakdown,
    Indicator: check_indicator,
    JobDefinition: check_job,
    Target: check_target,
    Alerts: check_alerts,
    Dashboard: check_dashboard,
    Controls: check_controls,
    Cleaner: check_cleaner,
}


def check(d: Definitions, report: CheckReport) -> None:
    _check_names(d, report)
    check_renaming(d, report)
    for setting, reason in d.limits.not_needed().items():
        report.warn(f"{setting} is not needed: {reason}", "limits")
    for keys, entry in entries(d):
        if check_entry := _CHECKS.get(type(entry)):
            check_entry(d, entry, keys[-1], report.within(*keys))
        with suppress(ScorestreamError, KeyError):  # a bad expression or an unknown name, reported just now
            _check_columns_read(d, resolve.columns_read_by(d, entry, keys[-1]), report.within(*keys))
            nodes = (node for _, node in resolve.nodes_read_by(d, entry, keys[-1]))
            for warning in {warning for node in nodes for warning in warnings_about(node)}:
                report.warn(warning, *keys)


def _check_names(d: Definitions, report: CheckReport) -> None:
    for section, value in d:
        for name in value if isinstance(value, dict) else ():
            if not (0 < len(name) <= _MAX_NAME and name.isprintable() and name == name.strip()):
                rule = f"a name has 1 to {_MAX_NAME} printable characters and no space at either end"
                report.error(rule, section, name)


def _check_columns_read(d: Definitions, columns: set[tuple[str, str]], report: CheckReport) -> None:
    """An undeclared name is a text field, so a mistyped one would be empty in every record."""
    for table, column in sorted(columns):
        spec = d.tables[table]
        if column in spec.exclude or column in map(spec.renamed.get, spec.exclude):
            report.error(f"reads {column!r}, which table {table!r} excludes")
        elif meant := _field_meant(d, table, column):
            report.warn(f"{column!r} is not declared in {table!r}; did you mean {meant!r}?")


@memoized
def _field_meant(d: Definitions, table: str, column: str) -> str | None:
    named = named_fields(d.tables[table])
    return None if column in named else closest(column, named, cutoff=0.88)
