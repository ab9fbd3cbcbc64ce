"""Stored evidence, and drawing it again to show that it is what the run saw."""

from typing import Any

import orjson
import polars as pl

from scorestream.clock import utc
from scorestream.errors import ScorestreamError, UsageError
from scorestream.features.controls.context import Context
from scorestream.features.controls.evidence import samples
from scorestream.features.controls.tables import runs
from scorestream.features.controls.tables.results import evidence
from scorestream.query.snapshot import Reader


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
