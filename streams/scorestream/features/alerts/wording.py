"""What an alert says."""

from scorestream.errors import UsageError
from scorestream.features.alerts.tables import StoredAlert
from scorestream.features.targets.subjects import details_of, query_of
from scorestream.model.definitions.alerts import ScoreSelector
from scorestream.model.definitions.indicator import Indicator
from scorestream.query.comparing import formatted_apart
from scorestream.query.elements import catalogue
from scorestream.query.scores import periods_of
from scorestream.query.snapshot import Snapshot
from scorestream.suggest import known
from scorestream.wording import heading, period

ESTIMATE = "It is an estimate: "

_PHRASES = {
    "above": "above the threshold of {}",
    "below": "below the threshold of {}",
    "all_time_high": "an all-time high; the highest before was {}",
    "all_time_low": "an all-time low; the lowest before was {}",
    "outlier": "outside the control limit of {}",
    "short_run": "ending a run in which three of four scores lie past {}",
    "long_run": "ending a run of at least seven scores on one side of the centre line, {}",
    "quiet": "with no signal for twice the length of the baseline; the centre line is {}",
}


def finding(indicator: Indicator, kind: str, value: float, limit: float) -> tuple[str, str]:
    """The score, and what is wrong with it, such as `84.96%` and `below the threshold of 85.00%`."""
    score, line = formatted_apart(indicator, value, limit)
    return score, _PHRASES[kind].format(line)


def title_of(alert: StoredAlert) -> str:
    return heading(alert.rule) if alert.title == alert.rule else alert.title


def subject_of(alert: StoredAlert) -> ScoreSelector:
    return ScoreSelector(
        indicator=alert.indicator, elements=dict(alert.elements), series=alert.series, domain=alert.domain
    )


def doubt_of(alert: StoredAlert) -> str:
    """The sentence that says why its score is an estimate. Empty if it is none."""
    return "".join(alert.text.partition(ESTIMATE)[1:])


def notice_line(snapshot: Snapshot, alert: StoredAlert) -> str:
    """With titles and labels, or as it was stored if the definitions no longer have its score.

    Labels are not stored with an alert, since they may come from records that are erased later.
    """
    d, subject = snapshot.definitions, subject_of(alert)
    try:
        indicator = d.indicators[known("indicator", alert.indicator, d.indicators)]
        frequency = periods_of(d, alert.indicator, subject.over_time).frequency
        labels = {key: catalogue(snapshot, key).label(value) for key, value in query_of(snapshot, subject).elements}
    except UsageError:
        return alert.text
    title, details = indicator.title or heading(alert.indicator), ", ".join(details_of(d, subject, labels))
    score, phrase = finding(indicator, alert.kind, alert.value, alert.limit)
    about = f"{title} ({details})" if details else title
    return " ".join(f"{about}, {period(alert.period, frequency)}: {score}, {phrase}. {doubt_of(alert)}".split())
