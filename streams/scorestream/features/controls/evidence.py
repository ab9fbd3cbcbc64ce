"""Finds the records that an indicator looks at, draws seeded samples of them, and verifies stored samples."""

from decimal import Decimal
from typing import Any

import orjson
import polars as pl

from scorestream.clock import utc
from scorestream.engine.versions import KEY, UNKNOWN, lists
from scorestream.errors import ScorestreamError, UsageError
from scorestream.features.controls.context import Context
from scorestream.features.controls.records import as_text
from scorestream.features.controls.tables import runs
from scorestream.features.controls.tables.results import evidence
from scorestream.model.definitions.controls import LARGEST_SAMPLE, EvidenceSample, Template
from scorestream.model.definitions.resolve import filter_condition, template_nodes
from scorestream.model.definitions.scopes import table_parser
from scorestream.model.expressions.evaluate import to_polars
from scorestream.model.expressions.past import as_written
from scorestream.model.expressions.tree import Field, fields
from scorestream.query.snapshot import Reader

ENTITY = "::entity"
ROW = "::row"  # in `RunRecords.frame`


def entity_of(template: Template) -> pl.Expr:
    """ENTITY for the rows of a batch. Where a template looks at the whole table, all have the same."""
    return (pl.lit("") if template.entity is None else pl.col("entity")).alias(ENTITY)


def matching(context: Context, template: Template, subjects: pl.DataFrame) -> pl.LazyFrame:
    """The records that meet the template's criteria and belong to one of the subjects, with ENTITY and ROW."""
    assert template.table is not None
    criteria = filter_condition(context.definitions, template.table, template)
    return _belonging(context, template, subjects).filter(to_polars(criteria))


def warnings(context: Context, template: Template, subjects: pl.DataFrame) -> dict[str, str]:
    """By ENTITY, which of the fields that the template reads are unknown, and for how many of its records."""
    assert template.table is not None
    found: dict[str, list[str]] = {}
    if context.records(template.table).frame[UNKNOWN].count():
        records = _belonging(context, template, subjects).drop_nulls(UNKNOWN).collect()
        for field in shown_fields(context, template).values():
            for entity, count in records.filter(lists(UNKNOWN, [field.column])).group_by(ENTITY).len().iter_rows():
                found.setdefault(entity, []).append(
                    f"'{field.brief}' is unknown for {count} record{'s' * (count != 1)}"
                )
    return {entity: "; ".join(parts) for entity, parts in found.items()}


def _belonging(context: Context, template: Template, subjects: pl.DataFrame) -> pl.LazyFrame:
    assert template.table is not None
    d, table = context.definitions, template.table
    frame = context.records(table).ready_for(template_nodes(d, template), template.frequency).lazy().with_row_index(ROW)
    if template.entity is None:
        frame = frame.with_columns(entity_of(template))
    else:
        frame = frame.with_columns(as_text(table_parser(d, table).value(template.entity)).alias(ENTITY))
        frame = frame.filter(pl.col(ENTITY).is_in(subjects["entity"].drop_nulls().implode()))
    return frame


def shown_fields(context: Context, template: Template) -> dict[str, Field]:
    """All that the template reads, by the names that users write."""
    read = {field for node in template_nodes(context.definitions, template) for field in fields(node)}
    return {field.label: field for field in sorted(read, key=lambda field: (field.label, field.name))}


def samples(context: Context, template: Template, subjects: pl.DataFrame) -> pl.DataFrame:
    """The subjects with `population` and `records`, a JSON list of those with the lowest hashes, in order of key."""
    assert template.table is not None
    found = matching(context, template, subjects).collect()
    found = found.with_columns(pl.len().over(ENTITY).cast(pl.Int64).alias("::population"))
    size = _size(template.sample, pl.col("::population"))
    if found.select((pl.col("::population") > size).any()).item():
        hashes = context.records(template.table).hashes.gather(found[ROW]).alias("::hash")
        found = found.with_columns(hashes).sort("::hash", KEY).filter(pl.int_range(pl.len()).over(ENTITY) < size)
    record = pl.struct(_for_json(field).alias(name) for name, field in shown_fields(context, template).items())
    drawn = (
        found.sort(KEY)
        .select(ENTITY, "::population", record.struct.json_encode().alias("::json"))
        .group_by(ENTITY)
        .agg(population=pl.col("::population").first(), records=pl.col("::json").str.join(","))
    )
    joined = subjects.with_columns(entity_of(template)).join(drawn, on=ENTITY, how="left")
    return joined.with_columns(
        pl.col("population").fill_null(0),
        records=pl.concat_str(pl.lit("["), pl.col("records").fill_null(""), pl.lit("]")),
    )


def _size(sample: EvidenceSample, population: pl.Expr) -> pl.Expr:
    if sample.percentage is None:
        return pl.lit(sample.count)
    # In whole numbers, so that 7% of 100 is not rounded up to 8.
    millionths = int(Decimal(str(sample.percentage)) * 10_000)
    return ((population * millionths + 999_999) // 1_000_000).clip(1, LARGEST_SAMPLE)


def _for_json(field: Field) -> pl.Expr:
    column = to_polars(as_written(field))
    if field.type == "datetime":
        return column.dt.to_string("%Y-%m-%dT%H:%M:%S%.fZ")
    if field.type == "decimal":  # as text, since a JSON number may lose digits in its reader
        return column.cast(pl.String).str.replace(r"\.?0*$", "")
    return column


def evidence_of(reader: Reader, item: str, template: str, run: int | None = None, *, verify: bool = False) -> Any:
    """That of the run, or else the latest. With `verify`, raises unless the kept versions give the same again."""
    query = evidence.select().where(evidence.c.item == item, evidence.c.template == template)
    query = query if run is None else query.where(evidence.c.run == run)
    with reader.store.read() as connection:
        row = connection.execute(query.order_by(evidence.c.run.desc()).limit(1)).first()
        found = runs.find(connection, row.run) if row else None
    if row is None or found is None:
        raise UsageError(f"there is no evidence of {template!r} for {item!r}" + (f" in run {run}" if run else ""))
    if row.problem:
        raise ScorestreamError(f"run {row.run} could not collect this evidence: {row.problem}")
    records = orjson.loads(row.records)
    if verify:
        context = Context(reader, found)
        subject = pl.DataFrame({"entity": [row.entity]}, {"entity": pl.String})
        again = samples(context, context.definitions.controls.templates[template], subject).row(0, named=True)
        if (again["population"], orjson.loads(again["records"])) != (row.population, records):
            raise ScorestreamError(f"the kept versions no longer give the evidence that run {row.run} stored")
    facts = {"run": row.run, "at": utc(row.at), "item": item, "template": template, "entity": row.entity}
    return facts | {"seed": found.seed, "population": row.population, "records": records}
