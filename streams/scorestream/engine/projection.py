"""Projections: which fields of which tables a source reads."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import reduce

import polars as pl

from scorestream.engine.conditions import bounded_times
from scorestream.engine.versions import FLAGS, OPTIONAL, SCHEMA, UNKEPT, UNKNOWN
from scorestream.model.definitions.model import Definitions, memoized
from scorestream.model.definitions.resolve import kept_columns, source_condition
from scorestream.model.expressions.tree import DTYPES, Field, Type


@dataclass(frozen=True)
class Projection:
    table: str
    columns: dict[str, Type]
    created_at: str | None
    milestones: tuple[str, ...]
    undated: bool  # it has no `updated_at`, so a snapshot or a file may not say since when a record is as it is
    references: dict[str, tuple[tuple[str, ...], "Projection"]]  # by name: our fields that hold the key, and the target

    @classmethod
    def of(cls, d: Definitions, table: str, fields: Iterable[Field]) -> "Projection":
        spec, kept, fields = d.tables[table], kept_columns(d, table), list(fields)
        milestones = milestones_of(d, table)
        names = {field.name for field in fields if not field.via} | {spec.created_at, *milestones}
        references = {}
        for name in sorted({field.via[0] for field in fields if field.via}):
            reference = spec.references[name]
            beyond = (replace(field, via=field.via[1:]) for field in fields if field.via[:1] == (name,))
            references[name] = (reference.field, cls.of(d, reference.table, beyond))
            names.update(reference.field)
        columns = {name: kept[name] for name in sorted(kept) if name in names}
        return cls(table, columns, spec.created_at, milestones, not spec.updated_at, references)

    @property
    def backfilled(self) -> bool:
        """Whether an undated first version has nothing to say when its record began, and so may count before it."""
        return self.undated and not self.created_at

    def at(self, via: Iterable[str]) -> "Projection":
        """Where those references lead."""
        return reduce(lambda projection, name: projection.references[name][1], via, self)

    def resting_on(self, field: Field) -> list[str]:
        """The field's column in a span, and those of the fields by which the references to it go."""
        columns, projection = [field.column], self
        for depth, name in enumerate(field.via):
            key, projection = projection.references[name]
            columns += (replace(field, name=part, via=field.via[:depth]).column for part in key)
        return columns

    def walk(self) -> Iterator["Projection"]:
        """This table, then all that it refers to, directly or not."""
        yield self
        for _, target in self.references.values():
            yield from target.walk()

    def select(self, versions: pl.DataFrame) -> pl.DataFrame:
        """Only our columns of a version frame. One that no version has is empty."""
        wanted = {**SCHEMA} | {name: OPTIONAL[name] for name in (FLAGS, UNKEPT, UNKNOWN)}
        wanted |= {name: DTYPES[kind] for name, kind in self.columns.items()}
        missing = {name: pl.lit(None, dtype) for name, dtype in wanted.items() if name not in versions.columns}
        others = (name for name in OPTIONAL if name in versions.columns and name not in wanted)
        return versions.with_columns(**missing).select(*wanted, *others)


@memoized
def milestones_of(d: Definitions, table: str) -> tuple[str, ...]:
    """Those that it declares, or else its time fields that a source's condition bounds on both sides by the period."""
    spec = d.tables[table]
    if spec.milestones is not None:
        return tuple(sorted(set(spec.milestones)))
    found = set()
    for name, source in d.sources.items():
        for field in bounded_times(source_condition(d, name)):
            if reduce(lambda owner, step: d.tables[owner].references[step].table, field.via, source.table) == table:
                found.add(field.name)
    return tuple(sorted(found.intersection(kept_columns(d, table)) - {spec.created_at, spec.updated_at}))
