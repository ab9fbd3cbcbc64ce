"""Brings the store to where it no longer holds what was erased or cleaned."""

import sqlalchemy as sa

from scorestream.clock import Clock
from scorestream.features.cleaner import retraction
from scorestream.features.cleaner.forgetting import drop_letters
from scorestream.features.cleaner.scores import compact_to_cutoff
from scorestream.features.cleaner.traces import clear_traces
from scorestream.features.controls.erasure import drop_from_controls
from scorestream.pipeline.compact import drop_cancelled
from scorestream.pipeline.rebuild.adoption import adopt
from scorestream.pipeline.rebuild.decision import last_served
from scorestream.pipeline.rebuild.pruning import drop_cleaned, drop_erased
from scorestream.storage import builds, cutoffs, erasures, generations
from scorestream.storage.builds import Build
from scorestream.storage.database import Store
from scorestream.storage.erasures import Wanted
from scorestream.storage.generations import Generation
from scorestream.storage.lsm.tree import sweep


def renew(store: Store, clock: Clock) -> bool:
    """Does what can be done now; scoring and rebuilding must go on between calls. False once nothing is left.

    An erased record is retracted. A table is rebuilt from the archive only to clean it, or where a source that reads
    it cannot be scored, and so could not retract. Both wait for any generation that is building.
    """
    with store.read() as connection:
        if not (wanted := erasures.wanted(connection)):
            return False
        (served, *building), held = generations.active(connection), last_served(connection)
        readers = {request.table: _builds_reading(connection, served, request.table) for request in wanted}
    rebuilt, left = [], False
    for request in wanted:
        stream, reading = held.get(request.table), readers[request.table]
        if not stream or stream.id > request.through:
            _conclude(store, clock, served, request)
            continue
        is_served = request.table in served.streams
        if request.cause == "cleaning" or reading is None:
            rebuilt += [request] if is_served else []
        elif any(request.table in generation.streams for generation in building):
            left = True
        elif not request.marked:
            retraction.mark(store, stream.id)
            left = True
        elif any(build.scored.segment < min(request.marked, stream.head) for build in reading):
            left = True
        else:
            retraction.purge(store, stream, request.marked)
            _conclude(store, clock, served, request)
    if rebuilt and not building:
        cause: erasures.Cause = "erasure" if any(request.cause == "erasure" for request in rebuilt) else "cleaning"
        tables = {request.table for request in rebuilt}
        adopt(store, served.definitions, clock, replay=False, again=tables, cause=cause, after=served.id)
    return left or bool(rebuilt)


def _builds_reading(connection: sa.Connection, served: Generation, table: str) -> list[Build] | None:
    """None if one of them is not being scored."""
    every, found = builds.every(connection, served.builds.values()), []
    for source, number in served.builds.items():
        plan, build = served.plan(source), every[number]
        if any(part.table == table for part in plan.projection.walk()):
            if build.halted or build.plan != plan.fingerprint:
                return None
            found.append(build)
    return found


def _conclude(store: Store, clock: Clock, served: Generation, request: Wanted) -> None:
    table, is_erasure = request.table, request.cause == "erasure"
    with store.read() as connection:
        stream, reached = last_served(connection).get(table), cutoffs.every(connection)
        had = [one for one in generations.every(connection) if one.served_at and table in one.streams]
        erased = stream and erasures.of(connection, stream)
    if erased and is_erasure:  # intake may have been setting one aside as the record was erased
        drop_letters(store, erased)
        drop_from_controls(store, erased)
    if stream:
        (drop_erased if is_erasure else drop_cleaned)(store, had[-1].definitions, stream)
    for source in served.builds:  # a retraction, and a new build, have deltas before the cutoffs again
        compact_to_cutoff(store, served, source, reached, dry=False)
    if is_erasure:
        drop_cancelled(store)
        clear_traces(store, clock, table)
        sweep(store, erased=True)
        store.vacuum()
    with store.write() as connection:
        erasures.fulfil(connection, request)
    if is_erasure:
        store.empty_log()
