"""Works out which domains and elements a query chooses, and keeps the deltas or spans that belong to them."""

from collections.abc import Collection, Iterable

import polars as pl

from scorestream.engine.cell_limit import within_limit
from scorestream.engine.plan import DOMAIN, dimension
from scorestream.errors import UsageError
from scorestream.model.definitions.model import Definitions, memoized
from scorestream.model.definitions.resolve import components_of
from scorestream.query.elements import Catalogue, catalogue
from scorestream.query.query import MAX_ROWS, Query, TooLarge
from scorestream.query.snapshot import Snapshot

_ROW, _ABOVE = "::selected row", "::above"
_USUAL_DEPTH = 20  # of a hierarchy. A deeper one is followed only while that makes few rows.


def selected(snapshot: Snapshot, query: Query, frame: pl.DataFrame) -> pl.DataFrame:
    """`frame` has a dimension, of texts or lists, for each of the query's breakdowns, and DOMAIN if it names any.

    A chosen row is given once, or with `by` once for each cell in which it counts. The dimensions are then texts.
    """
    if (domains := covered(snapshot.definitions, query.domain)) is not None:
        frame = frame.filter(_among(DOMAIN, {*domains}))
    frame = within_limit(frame, map(dimension, query.breakdowns))
    for breakdown in query.breakdowns:
        frame = _by_element(frame, query, breakdown, catalogue(snapshot, breakdown))
    return frame


def merges_elements(snapshot: Snapshot, query: Query, breakdown: str) -> bool:
    """Whether several of its values can fall into one cell. A list's deltas for each value cannot answer that."""
    elements = catalogue(snapshot, breakdown)
    several = breakdown not in query.by and len(chosen(query, breakdown, elements)) > 1
    return several or elements.allowed is not None or (query.children and bool(elements.parents))


def chosen(query: Query, breakdown: str, elements: Catalogue) -> set[str | None]:
    """Empty if the query takes all of the breakdown's elements."""
    named = {element for name, element in query.elements if name == breakdown}
    return elements.with_children(named) if query.children and named else named


def allowed_only(name: str, elements: Catalogue) -> pl.Expr:
    """The column, with null for each value that is no element."""
    return pl.col(name) if elements.allowed is None else pl.when(_among(name, {*elements.allowed})).then(name)


def _by_element(frame: pl.DataFrame, query: Query, breakdown: str, elements: Catalogue) -> pl.DataFrame:
    name, wanted = dimension(breakdown), chosen(query, breakdown, elements)
    if listed := frame.schema[name] == pl.List:
        frame = frame.with_row_index(_ROW).explode(name, empty_as_null=True, keep_nulls=True)
    if elements.allowed is not None:
        frame = frame.with_columns(allowed_only(name, elements))
    if listed:  # a list is Unmatched only if none of its values is an element
        frame = frame.filter(pl.col(name).is_not_null() | pl.col(name).is_null().all().over(_ROW))
    if query.children and elements.parents and breakdown in query.by:
        lines = _lineages(frame[name], breakdown, elements)
        frame = frame.join(lines, on=name, how="left").with_columns(pl.col(_ABOVE).alias(name)).drop(_ABOVE)
    if wanted:
        frame = frame.filter(_among(name, wanted))
    return frame.unique([_ROW, name] if breakdown in query.by else _ROW).drop(_ROW) if listed else frame


def _lineages(values: pl.Series, breakdown: str, elements: Catalogue) -> pl.DataFrame:
    """Each distinct value, paired with itself and with each element above it. A table's parents may go to any depth."""
    pairs: list[tuple[str, str]] = []
    spare = MAX_ROWS
    for value, count in values.drop_nulls().value_counts().iter_rows():
        line = elements.lineage(value)
        if (spare := spare - count * max(0, len(line) - _USUAL_DEPTH)) < 0:
            raise TooLarge(f"the hierarchy of {breakdown!r} is too deep to be read with its children")
        pairs += ((value, above) for above in line)
    return pl.DataFrame(pairs, {values.name: pl.String, _ABOVE: pl.String}, orient="row")


def _among(name: str, values: set[str | None]) -> pl.Expr:
    return pl.col(name).is_in(pl.Series(list(values), dtype=pl.String).implode(), nulls_equal=True)


class ForeignDomain(UsageError):
    """The reader is limited to some domains, and has asked for something outside them."""


def covered(d: Definitions, names: Iterable[str] | None) -> frozenset[str] | None:
    """The named domains and all below them. None stands for every record, as the aggregate domain does."""
    if names is None or d.domains.aggregate in (found := set(names)):
        return None
    while below := {child for child, parent in d.domains.hierarchy.items() if parent in found} - found:
        found |= below
    return frozenset(found)


def permitted(d: Definitions, asked: Collection[str], allowed: Collection[str] | None) -> tuple[str, ...] | None:
    """A query's `domain`, for a reader who may see only `allowed`, or everything if that is None."""
    if (visible := covered(d, allowed)) is None:
        return tuple(asked) or None
    if foreign := sorted(set(asked) - visible):
        raise ForeignDomain(f"you have no access to the domain {foreign[0]!r}")
    return tuple(asked or allowed or ())


@memoized
def has_domains(d: Definitions, indicator: str) -> bool:
    """Whether all that it rests on can be read by domain. Entered scores can."""
    if (source := d.indicators[indicator].source) is not None:
        return d.tables[d.sources[source].table].domain is not None
    return all(has_domains(d, part.indicator) for part in components_of(d, indicator))
