"""The scores that targets and alerts watch, as pages show them: by titles and labels, with units and a link."""

from collections.abc import Collection, Sequence
from typing import NamedTuple
from urllib.parse import quote, urlencode

from scorestream import wording
from scorestream.errors import UsageError
from scorestream.features.targets.subjects import details_of, query_of
from scorestream.features.targets.targets import Standing, latest_standings
from scorestream.model.definitions.alerts import ScoreSelector
from scorestream.query.comparing import formatted_apart
from scorestream.query.parsing import one_period
from scorestream.query.scores import periods_of
from scorestream.query.selection import permitted
from scorestream.query.snapshot import Snapshot
from scorestream.suggest import known
from scorestream.web.access import Visitor
from scorestream.web.parameters import shown_elements


class Watched(NamedTuple):
    title: str  # the indicator's
    details: list[str]  # the elements, series and domain
    period: str
    address: str | None


class Verdict(NamedTuple):
    score: Watched
    standing: Standing
    value: str
    target: str

    @property
    def is_missed(self) -> bool:
        return self.standing.met is False


def watched(visitor: Visitor, snapshot: Snapshot, subject: ScoreSelector, period: str) -> Watched | None:
    """None if the definitions no longer have such a score."""
    d, name = snapshot.definitions, subject.indicator
    try:
        indicator, periods = (
            d.indicators[known("indicator", name, d.indicators)],
            periods_of(d, name, subject.over_time),
        )
        at = one_period(snapshot, name, period, subject.over_time)
        query = query_of(snapshot, subject, range(at, at + 1))
        labels = {key: shown_elements(visitor, snapshot, query, key, value)[0].label for key, value in query.elements}
    except UsageError:
        return None
    choices = {
        "element": [f"{key}={word or ''}" for key, word in subject.elements.items()],
        "series": subject.series,
        "domain": subject.domain,
        "period": period,
        "to": period if at < periods.holding(snapshot.now) - 1 else None,  # so that the trend shows it
    }
    asked = urlencode({key: value for key, value in choices.items() if value}, doseq=True)
    return Watched(
        indicator.title or wording.heading(name),
        details_of(d, subject, labels),
        wording.period(period, periods.frequency),
        f"/indicators/{quote(name, safe='')}?{asked}",
    )


def verdicts(
    visitor: Visitor,
    snapshot: Snapshot,
    indicators: Collection[str],
    domain: Sequence[str] = (),
    last: str | None = None,
    ended_by: int | None = None,
) -> list[Verdict]:
    """On every target of these indicators in the chosen domains. The misses come first."""
    d, found = snapshot.definitions, []
    domains = permitted(d, list(filter(None, domain)), visitor.allowed_domains)
    for subject, one in latest_standings(snapshot, indicators, last, domains, ended_by):
        score = (one.period and watched(visitor, snapshot, subject, one.period)) or Watched(one.scores, [], "", None)
        found.append(Verdict(score, one, *formatted_apart(d.indicators[one.indicator], one.value, one.target)))
    return sorted(found, key=lambda verdict: not verdict.is_missed)
