"""Parses a user's request into a query, for commands, the API and the pages alike."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import polars as pl

from scorestream.clock import to_datetime
from scorestream.errors import UsageError
from scorestream.model.definitions.model import Definitions
from scorestream.model.definitions.resolve import allowed_only, in_zone, is_time
from scorestream.model.definitions.scopes import source_parser
from scorestream.model.expressions.build import coerce, constant
from scorestream.model.expressions.evaluate import to_polars
from scorestream.model.expressions.kernels import convert
from scorestream.model.expressions.scope import ExpressionError
from scorestream.model.expressions.series import Series, parse_series
from scorestream.model.expressions.tree import Type
from scorestream.query.delta_sources import element_node
from scorestream.query.elements import catalogue
from scorestream.query.period_names import named_periods
from scorestream.query.query import Query
from scorestream.query.scores import periods_of, sources_of, window_of
from scorestream.query.selection import ForeignDomain, covered, has_domains, permitted
from scorestream.query.snapshot import Snapshot
from scorestream.suggest import did_you_mean, known

_LONGER = ("daily", "weekly", "monthly", "quarterly", "yearly")
_READ_AS: dict[Type, Type] = {"integer": "decimal", "decimal": "decimal", "float": "float", "boolean": "boolean"}


def parse_query(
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
        domains,
    )
    return Query(
        indicator,
        window,
        tuple(dict.fromkeys(known("breakdown", name, d.breakdowns) for name in by)),
        tuple(
            dict.fromkeys(
                pair for words in elements for pair in spelled_elements(snapshot, indicator, *element_words(words))
            )
        ),
        domains,
        over_time,
        children,
    )


def spelled_elements(snapshot: Snapshot, indicator: str, breakdown: str, word: str) -> list[tuple[str, str | None]]:
    """As a query holds them. The word is read as the type that the breakdown has for the indicator."""
    elements = catalogue(snapshot, known("breakdown", breakdown, snapshot.definitions.breakdowns))
    if word not in (*elements.listed, *elements.labels, *elements.labels.values()):
        word = _spelled(snapshot.definitions, indicator, breakdown, word)
    return [(breakdown, element) for element in named_elements(snapshot, breakdown, word)]


def _spelled(d: Definitions, indicator: str, breakdown: str, word: str) -> str:
    """As its element is written: `1.5` for `1.50`, `true` for `True`, and `2025-03-01 00:00:00` for `2025-03-01`."""
    types: set[Type] = set()
    for source in sources_of(d, indicator):
        with suppress(UsageError):  # it need not apply to a formula's `{{ }}` components
            node = element_node(d, breakdown, source)
            types.add("datetime" if is_time(node) else node.type)
    if types == {"datetime"}:
        scope = source_parser(d, source).scope
        with suppress(ExpressionError):
            moment = coerce(constant(word), "datetime", scope)
            listed = d.breakdowns[breakdown].elements
            node = allowed_only(moment, listed, scope) if listed else in_zone(moment, scope)
            return pl.select(to_polars(node)).item() or word
    if not (kind := _READ_AS.get(types.pop()) if len(types) == 1 else None):
        return word
    return pl.select(convert(convert(pl.lit(word), "text", kind), kind, "text")).item() or word


def element_words(words: str) -> tuple[str, str]:
    breakdown, equals, word = words.partition("=")
    if not equals:
        raise UsageError(f"an element is written BREAKDOWN=VALUE, not {words!r}; BREAKDOWN= is Unmatched")
    return breakdown, word


def named_elements(snapshot: Snapshot, breakdown: str, word: str | None) -> list[str | None]:
    """At least one, by its value or label."""
    elements = catalogue(snapshot, known("breakdown", breakdown, snapshot.definitions.breakdowns))
    if not (found := elements.named(word)):
        # Only the definitions give hints: a table may hold names from other domains.
        names = (*elements.listed, *snapshot.definitions.breakdowns[breakdown].labels.values())
        raise UsageError(f"the breakdown {breakdown!r} has no element {word!r}{did_you_mean(word or '', names)}")
    return found


def parse_period_query(snapshot: Snapshot, indicator: str, period: str, **choices: Any) -> Query:
    """As `parse_query`, whose other arguments it takes, for words that name exactly one period."""
    series = choices.get("series")
    one_period(snapshot, indicator, period, parse_series(series) if series else None)
    return parse_query(snapshot, indicator, first=period, last=period, **choices)


def one_period(snapshot: Snapshot, indicator: str, words: str, series: Series | None = None) -> int:
    periods = periods_of(snapshot.definitions, indicator, series)
    if len(found := named_periods(periods, words, snapshot.now)) != 1:
        longer = (replace(periods, frequency=name, shifts=()) for name in _LONGER)
        fitting = next((one.frequency for one in longer if len(named_periods(one, words, snapshot.now)) == 1), None)
        advice = f"give the frequency {fitting!r}, or name one" if fitting else "name one"
        raise UsageError(
            f"{words!r} covers {len(found)} periods of {indicator!r}; {advice}, such as {periods.name(found[0])!r}"
        )
    return found[0]
