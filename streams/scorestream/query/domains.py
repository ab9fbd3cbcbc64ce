"""Which records a choice of domains covers."""

from collections.abc import Collection, Iterable

from scorestream.errors import UsageError
from scorestream.model.definitions.model import Definitions, memoized
from scorestream.model.definitions.resolve import components_of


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
