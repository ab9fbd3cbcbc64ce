"""Checks dashboards, their tiles and their reports."""

from collections.abc import Mapping
from contextlib import suppress

from scorestream.errors import ScorestreamError
from scorestream.model.definitions.checks.common import check_schedule
from scorestream.model.definitions.dashboards import Dashboard, MailedReport, Tile
from scorestream.model.definitions.model import Definitions
from scorestream.model.definitions.problems import CheckReport
from scorestream.model.definitions.resolve import can_break_down
from scorestream.model.expressions.series import FREQUENCIES
from scorestream.suggest import did_you_mean

_ANY = range(1, 13)
# By kind: how many indicators it takes, and how many breakdowns.
_TAKES = {
    "figure": (range(1, 2), range(1)),
    "line": (_ANY, range(2)),
    "bars": (range(1, 2), range(1, 2)),
    "stacked": (_ANY, range(2)),
    "leaderboard": (_ANY, range(1, 2)),
    "heat_map": (range(1, 2), range(1, 3)),
    "table": (_ANY, range(2)),
    "records": (range(1, 2), range(1)),
    "text": (range(1), range(1)),
}


def check_dashboard(d: Definitions, dashboard: Dashboard, name: str, report: CheckReport) -> None:
    _check_frequency(d, dashboard.frequency, report)
    if not dashboard.indicators:
        report.error("no tile has an indicator", "tiles")
    for index, tile in enumerate(dashboard.tiles):
        _check_tile(d, tile, report.within("tiles", index))
    for index, breakdown in enumerate(dashboard.filters):
        _check_filter(d, dashboard, breakdown, report.within("filters", index))
    for key, mailed in dashboard.reports.items():
        _check_report(d, dashboard, mailed, report.within("reports", key))


def _check_frequency(d: Definitions, frequency: str | None, report: CheckReport) -> None:
    names = (*(name for name in FREQUENCIES if name != "shift"), *d.shifts)
    if frequency is not None and frequency not in names:
        hint = did_you_mean(frequency, names) or f"; use one of: {', '.join(names)}"
        report.error(f"unknown frequency {frequency!r}{hint}", "frequency")


def _check_tile(d: Definitions, tile: Tile, report: CheckReport) -> None:
    report.knows_each("indicators", tile.indicator, d.indicators, "indicator")
    report.knows_each("breakdowns", tile.by, d.breakdowns, "by")
    _check_elements(d, tile.elements, report)
    if report.is_readable("show"):
        _check_kind(tile, report)
    for name in (name for name in tile.indicator if name in d.indicators):
        indicator = d.indicators[name]
        for breakdown in (*tile.by, *tile.elements):
            if not _applies(d, name, breakdown):
                report.error(f"{name!r} cannot be read by {breakdown!r}; list that among the indicator's 'breakdowns'")
        if tile.kind == "records" and (indicator.kind != "automated" or not indicator.collect_records):
            report.error(f"{name!r} has no records of its own", "indicator")
        if tile.kind == "stacked" and indicator.aggregate not in ("count", "sum"):
            report.error(f"the scores of {name!r} do not add up, so they cannot be stacked; use 'line'", "show")


def _check_kind(tile: Tile, report: CheckReport) -> None:
    for key, thing, allowed in zip(("indicator", "by"), ("indicator", "breakdown"), _TAKES[tile.kind], strict=True):
        given = getattr(tile, key)
        if len(given) not in allowed:
            count = f"{allowed[0]} to {allowed[-1]}" if len(allowed) > 1 else allowed[0] or "no"
            report.error(f"a '{tile.kind}' tile takes {count} {thing}{'s' * (allowed[-1] != 1)}", key)
        elif len(set(given)) < len(given):
            report.error(f"names the same {thing} twice", key)
    if tile.kind in ("line", "stacked") and tile.by and len(tile.indicator) > 1:
        report.error("a trend has a series for each indicator or for each element, not for both", "by")
    if (tile.kind == "text") != (tile.text is not None):
        report.error("is missing" if tile.text is None else "is only for a 'text' tile", "text")
    if tile.fields and tile.kind != "records":
        report.error("is only for a 'records' tile", "fields")
    if tile.sort and not tile.by:
        report.error("is only for a tile with 'by'", "sort")


def _check_report(d: Definitions, dashboard: Dashboard, mailed: MailedReport, report: CheckReport) -> None:
    check_schedule(mailed.schedule, report)
    _check_frequency(d, mailed.frequency, report)
    for index, recipient in enumerate(mailed.to):
        _check_elements(d, recipient.elements, report.within("to", index))
        for breakdown in recipient.elements.keys() & d.breakdowns.keys():
            _check_filter(d, dashboard, breakdown, report.within("to", index, "elements", breakdown))
        if recipient.domain and not any(table.domain for table in d.tables.values()):
            report.error("does not apply: no table names a 'domain' field", "to", index, "domain")
        for key in recipient.model_fields_set & {"domain", "elements"}:
            if not (given := getattr(recipient, key)) or not all(given):  # the recipient would get everything
                report.error("must not be empty", "to", index, key)


def _check_filter(d: Definitions, dashboard: Dashboard, breakdown: str, report: CheckReport) -> None:
    is_known = report.knows("breakdowns", breakdown, d.breakdowns)
    if is_known and not any(_applies(d, name, breakdown) for name in dashboard.indicators):
        report.error(f"no indicator of the dashboard can be read by {breakdown!r}")


def _check_elements(d: Definitions, elements: Mapping[str, tuple[str, ...]], report: CheckReport) -> None:
    for breakdown, words in elements.items():
        if not words:
            report.error("must not be empty", "elements", breakdown)
        if report.knows("breakdowns", breakdown, d.breakdowns, "elements", breakdown):
            found = d.breakdowns[breakdown]
            known = {*found.fixed_elements, *found.labels.values(), found.unmatched_label}
            for word in (word for word in words if word and found.fixed_elements and word not in known):
                report.error(f"{breakdown!r} has no element {word!r}{did_you_mean(word, known)}", "elements", breakdown)


def _applies(d: Definitions, indicator: str, breakdown: str) -> bool:
    """True also where that cannot be told, because of a problem that is reported elsewhere."""
    with suppress(ScorestreamError, KeyError, RecursionError):
        return breakdown not in d.breakdowns or can_break_down(d, indicator, breakdown)
    return True
