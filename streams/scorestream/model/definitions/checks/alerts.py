"""Checks targets, thresholds and control charts."""

from contextlib import suppress

from scorestream.errors import UsageError
from scorestream.model.definitions.alerts import Alerts, ScoreSelector, Target, Threshold
from scorestream.model.definitions.model import Definitions
from scorestream.model.definitions.problems import CheckReport
from scorestream.model.definitions.resolve import breakdowns_of, frequency_of
from scorestream.suggest import did_you_mean


def check_target(d: Definitions, target: Target, name: str, report: CheckReport) -> None:
    _check_selector(d, target, report)
    amounts = ("value", "improve_by", "improve_by_percent")
    if sum(getattr(target, key) is not None or not report.is_readable(key) for key in amounts) != 1:
        report.error("give one of 'value', 'improve_by' and 'improve_by_percent'")
    if target.baseline and target.value is not None:
        report.error("is for 'improve_by' or 'improve_by_percent', not for 'value'", "baseline")
    elif target.baseline and target.baseline.start > target.baseline.end:
        report.error("lies before 'start'", "baseline", "end")
    improves = target.improve_by is not None or target.improve_by_percent is not None
    if target.indicator in d.indicators and d.indicators[target.indicator].direction == "none":
        if improves:
            report.error(f"{target.indicator!r} needs a 'direction' to say which way is an improvement", "indicator")
        else:
            report.warn(f"{target.indicator!r} has no 'direction', so lower is taken as better", "indicator")
    with suppress(UsageError):  # a bad series, which is reported where it stands
        others = {key: other for key, other in d.targets.items() if key != name and other.scope == target.scope}
        if same_start := [key for key, other in others.items() if other.start == target.start and key < name]:
            report.error(f"{same_start[0]!r} is a target for the same scores from the same date", "start")
        follows = any(other.holds_from < target.holds_from for other in others.values())
        if improves and not target.baseline and not follows:
            report.error("is missing, and there is no earlier target to improve on", "baseline")


def check_alerts(d: Definitions, alerts: Alerts, name: str, report: CheckReport) -> None:
    for section, rules in (("thresholds", alerts.thresholds), ("signals", alerts.signals)):
        for key, rule in rules.items():
            if not (0 < len(key) <= 200 and key.isprintable()):
                report.error("a name has 1 to 200 printable characters", section, key)
            _check_selector(d, rule, report.within(section, key))
            if isinstance(rule, Threshold):
                _check_threshold(rule, report.within(section, key))
    for key in alerts.signals.keys() & alerts.thresholds.keys():
        report.error("a threshold has this name too", "signals", key)


def _check_threshold(threshold: Threshold, report: CheckReport) -> None:
    given = [key for key in ("above", "below", "all_time") if getattr(threshold, key) is not None]
    if not given and all(map(report.is_readable, ("above", "below", "all_time"))):
        report.error("give 'above', 'below' or 'all_time'")
    if threshold.above is not None and threshold.below is not None and threshold.below > threshold.above:
        report.error("is more than 'above', so every score would fire", "below")


def _check_selector(d: Definitions, selector: ScoreSelector, report: CheckReport) -> None:
    if not report.knows("indicators", selector.indicator, d.indicators, "indicator"):
        return
    with report.trying("series"):
        if series := selector.over_time:
            series.frequency_over(frequency_of(d, selector.indicator))
    for breakdown, element in selector.elements.items():
        if report.knows("breakdowns", breakdown, d.breakdowns, "elements", breakdown):
            _check_element(d, selector, breakdown, element, report.within("elements", breakdown))
    source = d.sources.get(d.indicators[selector.indicator].source or "")
    if selector.domain and source and source.table in d.tables and d.tables[source.table].domain is None:
        report.error(f"does not apply: the table {source.table!r} names no 'domain' field", "domain")


def _check_element(
    d: Definitions, selector: ScoreSelector, breakdown: str, element: str | None, report: CheckReport
) -> None:
    found = d.breakdowns[breakdown]
    known = {*found.fixed_elements, *found.labels.values(), found.unmatched_label}
    if element and found.fixed_elements and element not in known:
        report.error(f"{breakdown!r} has no element {element!r}{did_you_mean(element, known)}")
    if d.indicators[selector.indicator].kind == "manual" and breakdown not in breakdowns_of(d, selector.indicator):
        report.error(f"the manual indicator {selector.indicator!r} has no breakdown {breakdown!r}")
