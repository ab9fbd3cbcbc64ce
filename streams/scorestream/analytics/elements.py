"""A breakdown's elements: which there are, what they are called, and which lie below which."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from scorestream.analytics.snapshot import Snapshot
from scorestream.definitions.breakdown import ElementTable


@dataclass(frozen=True)
class Catalogue:
    labels: Mapping[str, str]
    parents: Mapping[str, str]
    unmatched: str  # its label
    listed: tuple[str, ...] = ()  # in their order, if the definitions list them
    allowed: frozenset[str] | None = None  # from a table; other values are Unmatched

    def label(self, element: str | None) -> str:
        return self.unmatched if element is None else self.labels.get(element, element)

    def named(self, word: str | None) -> list[str | None]:
        """The element with that value, or else all with that label. Empty if there can be none."""
        if not word:
            return [None]
        if word in self.labels or word in self.listed or word in (self.allowed or ()):
            return [word]
        if word in self._by_label:
            return [*self._by_label[word]]
        if word == self.unmatched:
            return [None]
        return [] if self.listed or self.allowed is not None else [word]

    def lineage(self, element: str) -> list[str]:
        """The element, then those above it. A table's parents may run in a circle."""
        line = {element: None}
        while (element := self.parents.get(element, element)) not in line:
            line[element] = None
        return list(line)

    @cached_property
    def _by_label(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for element, label in self.labels.items():
            found.setdefault(label, []).append(element)
        return found


def catalogue(snapshot: Snapshot, breakdown: str) -> Catalogue:
    """A table is read as it is now, for all periods: so a rename does not split a series."""
    found = snapshot.definitions.breakdowns[breakdown]
    fixed = Catalogue(found.labels, found.parents, found.unmatched_label, found.fixed_elements)
    if (origin := found.elements_from) is None:
        return fixed
    return snapshot.once(("catalogue", breakdown), lambda: _from_table(snapshot, breakdown, origin, fixed))


def _from_table(snapshot: Snapshot, breakdown: str, origin: ElementTable, fixed: Catalogue) -> Catalogue:
    return fixed
