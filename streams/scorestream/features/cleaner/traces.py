"""Takes what erased records gave out of the closed scores, the reports, the audit and the job logs.

None of these says which record an element or a quoted value came from. So every element goes that nothing in the store
gives any more, and every value that a log quotes.
"""

import re
from collections.abc import Iterator
from contextlib import suppress

import sqlalchemy as sa

from scorestream.clock import Clock
from scorestream.errors import ScorestreamError
from scorestream.features.cleaner.closed_scores import clear_closed_scores
from scorestream.features.cleaner.leftovers import ERASED, held_by_no_record, new_names
from scorestream.pipeline.materialize import cells
from scorestream.pipeline.materialize.due import ALL_TIME, FAILED
from scorestream.pipeline.materialize.materializer import materialize
from scorestream.pipeline.materialize.writing import Overtaken, Writer
from scorestream.pipeline.rebuild.job import EXAMPLE
from scorestream.query.scores import sources_of
from scorestream.query.snapshot import Reader
from scorestream.storage import differences, jobs, reports, restatements, streams
from scorestream.storage.database import Store, StoreError
from scorestream.storage.jobs import LogLine
from scorestream.storage.reports import WITHDRAWN
from scorestream.storage.shared_cells import shared_cells

_AUDIT = (restatements.restatements, restatements.shared_changes)
_QUOTED = re.compile(r"""( is| operation,| header:| object:| on record| they are of) ['"].*""", re.DOTALL)


def clear_traces(store: Store, clock: Clock, table: str) -> None:
    """For when the served generation no longer has the table's erased records. It is safe to repeat."""
    clear_closed_scores(reader := Reader(store, clock), table)
    _restate(reader, table)
    _clear_audit(store)
    with store.write() as connection:
        _drop_vacant_domains(connection)
        for stream in streams.every(connection).values():
            if stream.stopped:
                streams.update(connection, stream.id, stopped=_unquoted(stream.stopped))
        jobs.edit_logs(connection, _without_values)
        differences.clear(connection)


def _restate(reader: Reader, table: str) -> None:
    """An indicator that fails would keep its old reports, so those that name elements are withdrawn until it works."""
    try:
        materialize(reader)
        return
    except StoreError:
        raise
    except ScorestreamError:
        pass
    while True:
        with suppress(Overtaken), reader.snapshot() as snapshot:
            writer, d = Writer(snapshot), snapshot.definitions
            for name, progress in reports.progress(snapshot.connection).items():
                plans = map(snapshot.generation.plan, sources_of(d, name)) if progress.basis == str(FAILED) else ()
                if any(part.table == table for plan in plans for part in plan.projection.walk()):
                    for subject in reports.subjects(snapshot.connection, name):
                        if subject.breakdown or subject.domain:
                            writer.replace(subject, ALL_TIME, {}, "erasure", range(0))
            with writer.turn():
                return


def _clear_audit(store: Store) -> None:
    """Each such element gets a number for a name, so that the audit's changes still add up."""
    with store.read() as connection:
        gone = {element for *_, elements in _audited(connection) for element in elements}
        gone = {element for element in gone if element and not ERASED.fullmatch(element)}
        gone = held_by_no_record(connection, _reported_nowhere(connection, gone))
        rows = [(table, key) for table, key, elements in _audited(connection) if elements & gone] if gone else []
    if not rows:
        return
    with store.write() as connection:
        names = new_names(connection, gone)
        for table, key in rows:
            if packed := connection.scalar(sa.select(table.c.changes).filter_by(**key)):
                changes = [(tuple(map(names.get, cell, cell)), old, new) for cell, old, new in cells.unpack(packed)]
                connection.execute(table.update().filter_by(**key).values(changes=cells.pack(changes)))


def _audited(connection: sa.Connection) -> Iterator[tuple[sa.Table, dict[str, object], set[str]]]:
    """Each row of the audit that can name elements, with its primary key and those elements."""
    for table in _AUDIT:
        names = [column.name for column in table.primary_key]
        for *key, packed in connection.execute(
            sa.select(*table.primary_key, table.c.changes).where(table.c.breakdown != "")
        ):
            yield table, dict(zip(names, key, strict=True)), {one for cell, *_ in cells.unpack(packed) for one in cell}


def _reported_nowhere(connection: sa.Connection, elements: set[str]) -> set[str]:
    for table in (shared_cells, reports.reports):
        with connection.scalars(sa.select(table.c.cells).where(table.c.breakdown != "")) as texts:
            for text in texts:
                if not elements:
                    return elements
                if text != reports.SHARED:
                    elements.difference_update(one for cell in cells.flat(text) for one in cell[:-1])
    return elements


def _drop_vacant_domains(connection: sa.Connection) -> None:
    """A domain's name is in the key of its withdrawn reports, and of their audit."""
    stored = reports.reports
    in_use = sa.select(stored.c.domain).where(stored.c.status != WITHDRAWN)
    vacant = set(connection.scalars(sa.except_(sa.select(stored.c.domain), in_use)))
    vacant.update(connection.scalars(sa.except_(sa.select(restatements.restatements.c.domain), in_use)))
    for domain in vacant - {""}:
        for table in (stored, shared_cells, restatements.restatements):
            connection.execute(table.delete().filter_by(domain=domain))


def _without_values(lines: list[LogLine], kind: str) -> list[LogLine]:
    kept = (line for line in lines if not (kind == "recollection" and line.text.startswith(EXAMPLE)))
    return [line if line.level == "info" else line._replace(text=_unquoted(line.text)) for line in kept]


def _unquoted(text: str) -> str:
    return _QUOTED.sub(r"\1 (erased)", text)
