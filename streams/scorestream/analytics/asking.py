"""From a user's words to a query, for commands, the API and the pages alike."""

import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from datetime import date, datetime, timedelta

from scorestream.analytics.domains import ForeignDomain, covered, has_domains, permitted
from scorestream.analytics.elements import catalogue
from scorestream.analytics.query import Query
from scorestream.analytics.scores import known, periods_of, window_of
from scorestream.analytics.snapshot import Snapshot
from scorestream.clock import to_datetime
from scorestream.definitions.series import parse_series
from scorestream.engine.periods import Periods
from scorestream.errors import UsageError
from scorestream.suggest import did_you_mean

_YEARS = range(1970, 2100)


def ask(
    snapshot: Snapshot,
    indicator: str,
    *,
    by: Iterable[str] = (),
    elements: Iterable[str] = (),
    first: str | None = None,
    last: str | None = None,
    series: str | None = None,
    domain: Iterable[str] = (),
    children: bool = False,
    allowed_domains: Collection[str] | None = None,
) -> Query:
    """`elements` are written `BREAKDOWN=VALUE`, with a value or a label. Raises `UsageError`.

    A reader who is limited to `allowed_domains` gets those by default, and `ForeignDomain` for anything else.
    """
    d = snapshot.definitions
    known("indicator", indicator, d.indicators)
    if covered(d, allowed_domains) is not None and not has_domains(d, indicator):
        raise ForeignDomain(f"{indicator!r} is not kept by domain, and your access is limited to some domains")
    domains = permitted(d, list(dict.fromkeys(filter(None, domain))), allowed_domains)
    over_time = parse_series(series) if series else None
    periods = periods_of(d, indicator, over_time)
    start, end = (named_periods(periods, words, snapshot.now) if words else None for words in (first, last))
    window = window_of(
        snapshot,
        indicator,
        to_datetime(periods.start(start[0])) if start else None,
        to_datetime(periods.start(end[-1])) if end else None,
        over_time,
    )
    return Query(
        indicator,
        window,
        tuple(dict.fromkeys(known("breakdown", name, d.breakdowns) for name in by)),
        tuple(dict.fromkeys(pair for words in elements for pair in _elements(snapshot, words))),
        domains,
        over_time,
        children,
    )


def named_periods(periods: Periods, words: str, now: int) -> range:
    """The periods that overlap a year, quarter, month, ISO week or day, hold a time, or have that name."""
    words = words.strip()
    if words.lower() == "now":
        return periods.on(to_datetime(now))
    if words.lower() in ("today", "yesterday"):
        days = Periods("daily", periods.zone, periods.shifts[0][0] if periods.shifts else periods.day_starts_at)
        return periods.on(date.fromisoformat(days.name(days.holding(now) - (words.lower() == "yesterday"))))
    with suppress(ValueError, OverflowError):
        day, _, shift = words.partition(" ")
        for start, label in periods.shifts:
            if label == shift:
                return periods.on(datetime.combine(_within_reach(date.fromisoformat(day)), start))
        first, last = _ends(words)
        return range(periods.on(_within_reach(first))[0], periods.on(last).stop)
    raise UsageError(
        f"cannot read {words[:60]!r} as a period; write one such as 2026-03-05, 2026-03-05T14:00, 2026-W10, 2026-03, "
        "2026-Q1, 2026 or today"
    )


def _ends(words: str) -> tuple[date, date]:
    if match := re.fullmatch(r"(\d{4})(?:-(\d\d)|-?Q([1-4]))?", words, re.IGNORECASE):
        year, month, quarter = (int(part) if part else None for part in match.groups())
        start, length = (month, 1) if month is not None else (3 * quarter - 2, 3) if quarter else (1, 12)
        years, months = divmod(start - 1 + length, 12)
        first = date(year or 0, start, 1)
        return first, date(first.year + years, months + 1, 1) - timedelta(1)
    if re.fullmatch(r"\d{4}-?W\d\d", words):
        return date.fromisoformat(words), date.fromisoformat(words) + timedelta(6)
    when = datetime.fromisoformat(words) if re.search(r"\d[T ]\d", words) else date.fromisoformat(words)
    return when, when


def _within_reach(when: date) -> date:
    if when.year not in _YEARS:
        raise UsageError(f"periods run from {_YEARS[0]} to {_YEARS[-1]}, so there is none in {when.year}")
    return when


def _elements(snapshot: Snapshot, words: str) -> list[tuple[str, str | None]]:
    breakdown, equals, word = words.partition("=")
    if not equals:
        raise UsageError(f"an element is written BREAKDOWN=VALUE, not {words!r}; BREAKDOWN= is Unmatched")
    elements = catalogue(snapshot, known("breakdown", breakdown, snapshot.definitions.breakdowns))
    if not (found := elements.named(word)):
        # Only the definitions give hints: a table may hold names from other domains.
        names = (*elements.listed, *snapshot.definitions.breakdowns[breakdown].labels.values())
        raise UsageError(f"the breakdown {breakdown!r} has no element {word!r}{did_you_mean(word, names)}")
    return [(breakdown, element) for element in found]
