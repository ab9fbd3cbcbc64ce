"""Projections: which fields of which tables a source reads."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, reduce

import polars as pl

from scorestream.engine.columns import selected
from scorestream.engine.conditions import bounded_times
from scorestream.engine.fingerprint import UNLESS_EMPTY
from scorestream.engine.versions import FLAGS, OPTIONAL, SCHEMA, UNKEPT, UNKNOWN, Versions
from scorestream.model.definitions.model import Definitions, memoized
from scorestream.model.definitions.names import owner_of
from scorestream.model.definitions.resolve import kept_columns, source_condition
from scorestream.model.expressions.tree import DTYPES, Field, Past, Rollup, Type, with_inputs


@dataclass(frozen=True)
class Children:
    """The records whose `fields` hold a parent's key, and the rollups that are made of them."""

    fields: tuple[str, ...]
    projection: "Projection"
    rollups: tuple[Rollup, ...]

    @classmethod
    def of(cls, d: Definitions, rollups: Sequence[Rollup]) -> "Children":
        table, link = rollups[0].table, rollups[0].link
        read = {Field(name, "text") for name in link}.union(*(rollup.inputs for rollup in rollups))
        return cls(link, Projection.of(d, table, read), tuple(rollups))


@dataclass(frozen=True)
class Projection:
    table: str
    columns: dict[str, Type]
    created_at: str | None
    milestones: tuple[str, ...]
    undated: bool  # it has no `updated_at`, so a snapshot or a file may not say since when a record is as it is
    references: dict[str, tuple[tuple[str, ...], "Projection"]]  # by name: our fields that hold the key, and the target
    past: tuple[Past, ...] = dataclasses.field(default=(), metadata=UNLESS_EMPTY)  # each after those that it reads
    children: dict[str, Children] = dataclasses.field(default_factory=dict, metadata=UNLESS_EMPTY)

    @classmethod
    def of(cls, d: Definitions, table: str, fields: Iterable[Field]) -> "Projection":
        spec, kept, fields = d.tables[table], kept_columns(d, table), sorted(fields, key=lambda one: one.column)
        milestones = milestones_of(d, table)
        names = {field.name for field in fields if not field.via} | {spec.created_at, *milestones}
        if past := tuple(dict.fromkeys(field for field in with_inputs(fields) if isinstance(field, Past))):
            names.update(kept)  # all fields tell a redelivered change from a new one
        references = {}
        for name in sorted({field.via[0] for field in fields if field.via}):
            reference = spec.references[name]
            beyond = (replace(field, via=field.via[1:]) for field in fields if field.via[:1] == (name,))
            references[name] = (reference.field, cls.of(d, reference.table, beyond))
            names.update(reference.field)
        columns = {name: kept[name] for name in sorted(kept) if name in names}
        rollups = dict.fromkeys(field for field in fields if isinstance(field, Rollup) and not field.via)
        ways = dict.fromkeys(rollup.children for rollup in rollups)
        children = {way: Children.of(d, [one for one in rollups if one.children == way]) for way in ways}
        return cls(table, columns, spec.created_at, milestones, not spec.updated_at, references, past, children)

    @property
    def joined(self) -> dict[str, "Projection"]:
        """Those that its references and rollups lead to directly, by the names that `Versions` has them under."""
        referred = {name: target for name, (_, target) in self.references.items()}
        return referred | {name: children.projection for name, children in self.children.items()}

    @property
    def referring_fields(self) -> set[str]:
        """Those by which its references go, and theirs in turn."""
        return {name for key, target in self.references.values() for name in (*key, *target.referring_fields)}

    @property
    def backfilled(self) -> bool:
        """Whether an undated first version has nothing to say when its record began, and so may count before it."""
        return self.undated and not self.created_at

    def at(self, via: Iterable[str]) -> "Projection":
        """Where those references lead."""
        return reduce(lambda projection, name: projection.joined[name], via, self)

    def resting_on(self, field: Field) -> list[str]:
        """The field's column in a span, and those of the fields by which the references to it go."""
        columns, projection = [field.column], self
        for depth, name in enumerate(field.via):
            key, projection = projection.references[name]
            columns += (replace(field, name=part, via=field.via[:depth]).column for part in key)
        return columns

    def walk(self) -> Iterator["Projection"]:
        """This table, then all that it refers to or rolls up, directly or not."""
        yield self
        for target in self.joined.values():
            yield from target.walk()

    def through(self, versions: Versions, segment: int, exceptions: Mapping[str, int]) -> Versions:
        """As `Versions.through`, but with another segment for some tables."""
        referred = {
            name: one.through(versions.referred[name], segment, exceptions) for name, one in self.joined.items()
        }
        own = replace(versions, referred={}).through(exceptions.get(self.table, segment))
        return replace(own, referred=referred)

    def select(self, versions: pl.DataFrame) -> pl.DataFrame:
        """Only our columns of a version frame. One that no version has is empty."""
        return selected(versions, _selection(tuple(self.columns.items()), tuple(versions.columns)))


@lru_cache(maxsize=1024)
def _selection(columns: tuple[tuple[str, Type], ...], held: tuple[str, ...]) -> list[pl.Expr]:
    wanted = {**SCHEMA} | {name: OPTIONAL[name] for name in (FLAGS, UNKEPT, UNKNOWN)}
    wanted |= {name: DTYPES[kind] for name, kind in columns}
    wanted |= {name: dtype for name, dtype in OPTIONAL.items() if name in held}
    return [pl.col(name) if name in held else pl.lit(None, dtype).alias(name) for name, dtype in wanted.items()]


@memoized
def milestones_of(d: Definitions, table: str) -> tuple[str, ...]:
    """Those that it declares, or else its time fields that a source's condition bounds on both sides by the period."""
    spec = d.tables[table]
    if spec.milestones is not None:
        return tuple(sorted(set(spec.milestones)))
    found = set()
    for name, source in d.sources.items():
        for field in bounded_times(source_condition(d, name)):
            if owner_of(d.tables, source.table, field) == table:
                found.add(field.name)
    return tuple(sorted(found.intersection(kept_columns(d, table)) - {spec.created_at, spec.updated_at}))
