"""A breakdown's elements: which there are, what they are called, and which lie below which."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import polars as pl

from scorestream.engine.deltas import counted, unknown_counts
from scorestream.engine.periods import Periods
from scorestream.engine.plan import Plan
from scorestream.engine.projection import Projection
from scorestream.model.definitions.indicator import ElementTable
from scorestream.model.definitions.resolve import element_condition, in_zone
from scorestream.model.definitions.scopes import table_parser
from scorestream.model.expressions.evaluate import to_polars
from scorestream.model.expressions.kernels import convert
from scorestream.model.expressions.tree import Field, fields
from scorestream.query.snapshot import Snapshot


@dataclass(frozen=True)
class Catalogue:
    labels: Mapping[str, str]
    parents: Mapping[str, str]
    unmatched: str  # its label
    listed: tuple[str, ...] = ()  # in their order, if the definitions list them
    allowed: frozenset[str] | None = None  # from a table; other values are Unmatched
    doubts: tuple[str, ...] = ()  # reasons, if unknown values in that table bear on which elements there are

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

    def with_children(self, elements: Collection[str | None]) -> set[str | None]:
        children = defaultdict(list)
        for child, parent in self.parents.items():
            children[parent].append(child)
        found = list(elements)
        for element in found:  # it grows meanwhile, and each element's children are taken once
            found += children.pop(element, ()) if element is not None else ()
        return set(found)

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
    return snapshot.once(("elements", breakdown), lambda: _from_table(snapshot, breakdown, origin, fixed))


def _from_table(snapshot: Snapshot, breakdown: str, origin: ElementTable, fixed: Catalogue) -> Catalogue:
    d, days = snapshot.definitions, Periods.from_definitions(snapshot.definitions, "daily")
    reader = table_parser(d, origin.table)
    names = {"key": d.tables[origin.table].key[0], "label": origin.label, "parent": origin.parent}
    read = {role: reader.field(name) for role, name in names.items() if name is not None}
    plan = Plan(
        origin.table, days, element_condition(d, breakdown), False, None, nodes=[*read.values()], by_period=True
    )
    plan.projection = Projection.of(d, origin.table, {*read.values(), *fields(plan.condition)})
    plan.fields = set(fields(plan.condition))
    today = days.holding(snapshot.now)

    def work() -> Catalogue:
        nodes = {role: in_zone(field, reader.scope) for role, field in read.items()}
        texts = [convert(to_polars(node), node.type, "text").alias(role) for role, node in nodes.items()]
        frames, unknown = [], Counter[Field]()
        for portion in snapshot.current_versions(plan.projection):
            frames += [
                spans.select(texts) for spans in counted(plan, portion, range(today, today + 1), snapshot.run_script)
            ]
            if plan.fields:
                unknown += unknown_counts(plan, portion, today, snapshot.run_script)
        records = pl.concat(frames)
        doubts = sorted(
            f"'{origin.table}.{name}' is unknown for {count} record{'s' * (count != 1)}"
            for name, count in {field.brief: count for field, count in unknown.items()}.items()
        )
        allowed = frozenset(records["key"])
        labels, parents = (
            dict(records.select("key", role).filter(pl.col(role) != "").iter_rows()) if role in read else {}
            for role in ("label", "parent")
        )
        return replace(fixed, labels=labels, parents=_within(parents, allowed), allowed=allowed, doubts=tuple(doubts))

    heads = [snapshot.streams[part.table].head for part in plan.projection.walk()]
    return snapshot.reader.cache.recall(("elements", breakdown), (snapshot.generation.id, heads, today), work)


def _within(parents: Mapping[str, str], allowed: frozenset[str]) -> dict[str, str]:
    return {child: parent for child, parent in parents.items() if parent in allowed}
