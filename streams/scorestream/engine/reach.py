"""Which fields of which tables a source reads."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import polars as pl

from scorestream.definitions.model import Definitions
from scorestream.definitions.resolve import kept_columns
from scorestream.engine.versions import ABSENT, DIGEST, SCHEMA, UNKEPT
from scorestream.expressions.tree import DTYPES, Field, Type


@dataclass(frozen=True)
class Reach:
    table: str
    columns: dict[str, Type]
    created_at: str | None
    references: dict[str, tuple[tuple[str, ...], "Reach"]]  # by name: our fields that hold the key, and the target

    @classmethod
    def of(cls, d: Definitions, table: str, fields: Iterable[Field]) -> "Reach":
        spec, kept, fields = d.tables[table], kept_columns(d, table), list(fields)
        names = {field.name for field in fields if not field.via} | {spec.created_at}
        references = {}
        for name in sorted({field.via[0] for field in fields if field.via}):
            reference = spec.references[name]
            beyond = (replace(field, via=field.via[1:]) for field in fields if field.via[:1] == (name,))
            references[name] = (reference.field, cls.of(d, reference.table, beyond))
            names.update(reference.field)
        return cls(table, {name: kept[name] for name in sorted(kept) if name in names}, spec.created_at, references)

    def walk(self) -> Iterator["Reach"]:
        """This table, then all that it refers to, directly or not."""
        yield self
        for _, target in self.references.values():
            yield from target.walk()

    def select(self, versions: pl.DataFrame) -> pl.DataFrame:
        """Only our columns of a version frame. One that no version has is empty."""
        wanted = {**SCHEMA, UNKEPT: pl.String()} | {name: DTYPES[kind] for name, kind in self.columns.items()}
        missing = {name: pl.lit(None, dtype) for name, dtype in wanted.items() if name not in versions.columns}
        return versions.with_columns(**missing).select(
            *wanted, *(name for name in (ABSENT, DIGEST) if name in versions.columns)
        )
