"""Where the records of a closed or formerly reported period are read from, and whether they still give its score."""

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

from scorestream.engine.totals import COUNT, VALUE
from scorestream.errors import UsageError
from scorestream.model.definitions.model import Definitions
from scorestream.model.definitions.resolve import components_of
from scorestream.query.closed.past import PastSnapshot, ReportedSnapshot
from scorestream.query.closed.recomputed import check_readable, cleaned_before, doubt_about
from scorestream.query.closed.stored import by_closing
from scorestream.query.query import Query
from scorestream.query.records.columns import shown_fields
from scorestream.query.records.members import plan_for
from scorestream.query.rows import formatted
from scorestream.query.scores import periods_of, scores
from scorestream.query.selection import covered
from scorestream.query.snapshot import Snapshot
from scorestream.query.variants import with_variant


class Origin(NamedTuple):
    """A query for one period of an automated indicator, in the terms of the snapshot that has its records."""

    snapshot: Snapshot
    query: Query

    @property
    def source(self) -> str:
        return self.snapshot.definitions.indicators[self.query.indicator].source or ""

    @property
    def is_cleaned(self) -> bool:
        past, name = self.snapshot, self.query.indicator
        start = periods_of(past.definitions, name).start(self.query.window.start)
        return isinstance(past, PastSnapshot) and start < cleaned_before(past, name)


def origin_of(snapshot: Snapshot, query: Query, fields: Collection[str] = (), *, as_defined: bool = True) -> Origin:
    """The definitions of that time are used if they are wanted and can still list the `fields`; else today's."""
    then, asked = _at_the_time(snapshot, query)
    if not isinstance(then, PastSnapshot):
        return Origin(then, query)
    if as_defined and asked and _can_list(then, asked, query, fields):
        return Origin(then, asked)
    return Origin(then.with_present_definitions(), query)


def mismatch(snapshot: Snapshot, query: Query, origin: Origin) -> str | None:
    """A sentence, if the origin's records do not give the score that the snapshot shows."""
    then, cause = origin.snapshot, None
    if isinstance(then, PastSnapshot):
        cause = doubt_about(then, origin.query)
        if then.generation.id != then.moment.generation:
            cause = "the definitions have changed since"
    if not cause and not isinstance(snapshot, ReportedSnapshot):
        return None
    computed = with_variant(then.unvaried or then, then.variant._replace(current=True))
    shown, given = (scores(*side).select(VALUE, COUNT).rows() for side in ((snapshot, query), (computed, origin.query)))
    (value, count), (other, other_count) = (next(iter(side), (None, None)) for side in (shown, given))
    if value == other and (count == other_count or isinstance(snapshot, ReportedSnapshot)):
        return None
    text = formatted(snapshot.definitions.indicators[query.indicator], other) or "no value"
    return f"these are not the records of that score, and give {text}: {cause or 'they have changed since'}"


def edited_formula(snapshot: Snapshot, query: Query) -> str | None:
    """A sentence, if a formula's components today are not those that gave its score."""
    if not snapshot.definitions.indicators[query.indicator].formula:
        return None
    then, asked = _at_the_time(snapshot, query)
    if asked and _formulas(then.definitions, asked.indicator) == _formulas(snapshot.definitions, query.indicator):
        return None
    return "the formula has been edited since, and this is a component of today's"


def _at_the_time(snapshot: Snapshot, query: Query) -> tuple[Snapshot, Query | None]:
    """Without a query if the indicator had other periods then, or did not exist."""
    periods = periods_of(snapshot.definitions, query.indicator)
    if isinstance(snapshot, ReportedSnapshot):
        snapshot, name = snapshot.then(query.indicator)
        if name is None:
            return snapshot, None
        query = replace(query, indicator=name)
    return by_closing(snapshot, query, periods)[0]


def _can_list(past: PastSnapshot, asked: Query, query: Query, fields: Collection[str]) -> bool:
    d = past.definitions
    # A reader must not get the records of a domain that has since been taken from theirs.
    then, now = covered(d, query.domain), covered(past.present.definitions, query.domain)
    if (source := d.indicators[asked.indicator].source) is None or (now is not None and (then is None or then - now)):
        return False
    try:
        check_readable(past, asked)
        past.check_kept(
            plan_for(past, source, asked, shown_fields(d, asked.indicator, source, fields).values()).projection
        )
    except UsageError:
        return False
    return True


def _formulas(d: Definitions, indicator: str) -> list[str | None]:
    below = (formula for part in components_of(d, indicator) for formula in _formulas(d, part.indicator))
    return [d.indicators[indicator].formula, *below]
