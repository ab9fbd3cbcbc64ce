"""Holds the checks that several sections share: of conditions, schedules and cycles."""

from collections.abc import Iterable, Mapping
from graphlib import CycleError, TopologicalSorter

from scorestream.model.definitions.indicator import Indicator
from scorestream.model.definitions.problems import CheckReport
from scorestream.model.definitions.scopes import ExpressionParser
from scorestream.model.definitions.table import RollupDefinition


def check_condition(parser: ExpressionParser, where: str | None, query: str | None, report: CheckReport) -> None:
    with report.trying("where"):
        parser.condition(where=where)
    with report.trying("query"):
        parser.condition(query=query)


def check_schedule(cron: str | None, report: CheckReport) -> None:
    if cron and len(cron.split()) != 5:
        report.error(
            f"{cron!r} has six fields, and schedulers differ on whether the extra one is the second or the year; "
            "give five: minute, hour, day of the month, month and day of the week",
            "schedule",
        )


def check_value_given(entry: Indicator | RollupDefinition, report: CheckReport) -> None:
    """A value and an aggregate other than `count` go together."""
    if entry.value is None and entry.aggregate != "count":
        report.error(f"is missing; {entry.aggregate} needs a field or an expression", "value")
    elif entry.value is not None and "aggregate" not in entry.model_fields_set:
        report.error("is missing; say what to do with the value, as in `aggregate: sum`", "aggregate")
    elif entry.value is not None and entry.aggregate == "count":
        report.warn("is not used: count counts records, whether they have this value or not", "value")


def cycles(leads_to: Mapping[str, Iterable[str]]) -> list[list[str]]:
    """Cycles that share no member, each in order and ending with the name that it starts with."""
    graph, found = dict(leads_to), []
    while True:
        try:
            TopologicalSorter(graph).prepare()
        except CycleError as error:
            found.append(error.args[1][::-1])
            graph = {name: others for name, others in graph.items() if name not in found[-1]}
        else:
            return found


def check_parents(parents: Mapping[str, str | None], report: CheckReport) -> None:
    for cycle in cycles({child: [parent] for child, parent in parents.items() if parent is not None}):
        report.error(f"is its own ancestor: {' -> '.join(cycle)}", cycle[0])
