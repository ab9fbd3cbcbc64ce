"""Takes erased records out of what control indicators have stored."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import orjson
import polars as pl
import sqlalchemy as sa

from scorestream.engine.versions import KEY, SEPARATOR
from scorestream.features.controls.planning import item_names
from scorestream.features.controls.tables import items, results, tasks
from scorestream.features.controls.tables import runs as control_runs
from scorestream.features.controls.tables.results import evidence
from scorestream.model.definitions.controls import Controls
from scorestream.storage import generations
from scorestream.storage.database import Store
from scorestream.storage.erasures import Erased
from scorestream.storage.statements import among

_BY_ITEM = (
    *(items.items, items.issues, tasks.tasks),
    *(results.indicators, results.tallies, results.results, evidence),
)
_AT_ONCE = 500  # samples rewritten in one transaction


def drop_from_controls(store: Store, erased: Erased) -> None:
    """Deletes the items that were made from the records, with all that is theirs, and drops them from other samples."""
    table = erased.stream.table_name
    for generation, controls in _controls_that_ran(store):
        families = [name for name, item in controls.items.items() if item.records and item.records.table == table]
        templates = [name for name, template in controls.templates.items() if template.table == table]
        for fields, keys in erased.keys.items():
            for family in families:
                _drop_items(store, item_names(family, pl.Series(KEY, list(keys), pl.String)))
            if templates:
                _trim_samples(store, generation, templates, fields, keys)


def _controls_that_ran(store: Store) -> Iterator[tuple[int, Controls]]:
    """A run's own definitions say which table a template or an item was about."""
    every = generations.generations
    with store.read() as connection:
        rows = connection.execute(every.select().where(every.c.id.in_(sa.select(control_runs.runs.c.generation)))).all()
    return ((row.id, generations.Generation(*row).definitions.controls) for row in rows)


def _drop_items(store: Store, names: pl.Series) -> None:
    with store.write() as connection:
        for table in _BY_ITEM:
            connection.execute(table.delete().where(among(connection, table.c.item, names)))


def _trim_samples(
    store: Store, generation: int, templates: Collection[str], fields: Sequence[str], keys: Collection[str]
) -> None:
    runs = sa.select(control_runs.runs.c.id).filter_by(generation=generation)
    query = sa.select(*evidence.primary_key, evidence.c.records).where(
        evidence.c.run.in_(runs), evidence.c.template.in_(templates), evidence.c.records.is_not(None)
    )
    with store.read() as connection:
        found = connection.execute(query.execution_options(yield_per=_AT_ONCE))
        affected = [
            dict(zip(("run", "item", "template"), row, strict=False))
            for row in found
            if _without(row.records, fields, keys)
        ]
    for start in range(0, len(affected), _AT_ONCE):
        with store.write() as connection:
            for row_key in affected[start : start + _AT_ONCE]:
                # Read again, since another erasure may have changed it meanwhile.
                records = connection.scalar(sa.select(evidence.c.records).filter_by(**row_key))
                if records and (trimmed := _without(records, fields, keys)):
                    connection.execute(evidence.update().filter_by(**row_key).values(records=trimmed))


def _without(sample: str, fields: Sequence[str], keys: Collection[str]) -> str | None:
    """None if it holds none of the records."""
    records = orjson.loads(sample)
    left = [record for record in records if _key_of(record, fields) not in keys]
    return orjson.dumps(left).decode() if len(left) < len(records) else None


def _key_of(record: Mapping[str, Any], fields: Sequence[str]) -> str:
    parts = map(record.get, fields)
    return SEPARATOR.join(part if isinstance(part, str) else orjson.dumps(part).decode() for part in parts)
