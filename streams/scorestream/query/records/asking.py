"""From a user's words to the one score that is asked about."""

from collections.abc import Collection, Iterable

from scorestream.errors import UsageError
from scorestream.query.asking import ask, named_periods
from scorestream.query.query import Query
from scorestream.query.scores import periods_of
from scorestream.query.snapshot import Snapshot


def ask_one(
    snapshot: Snapshot,
    indicator: str,
    period: str,
    *,
    by: Iterable[str] = (),
    elements: Iterable[str] = (),
    domain: Iterable[str] = (),
    children: bool = False,
    allowed_domains: Collection[str] | None = None,
) -> Query:
    """As `analytics.asking.ask`, for words that name exactly one period."""
    one_period(snapshot, indicator, period)
    return ask(
        snapshot,
        indicator,
        by=by,
        elements=elements,
        first=period,
        last=period,
        domain=domain,
        children=children,
        allowed_domains=allowed_domains,
    )


def one_period(snapshot: Snapshot, indicator: str, words: str) -> int:
    periods = periods_of(snapshot.definitions, indicator)
    if len(found := named_periods(periods, words, snapshot.now)) != 1:
        raise UsageError(
            f"{words!r} covers {len(found)} periods of {indicator!r}; name one, such as {periods.name(found[0])!r}"
        )
    return found[0]
