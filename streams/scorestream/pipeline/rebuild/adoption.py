"""Changed definitions, and recollections, become a new generation beside the served one, and then replace it."""

import logging
from collections.abc import Collection

import sqlalchemy as sa

from scorestream.clock import SECOND, Clock
from scorestream.engine.plan import precomputed_plan
from scorestream.errors import ScorestreamError
from scorestream.model.definitions.model import Definitions
from scorestream.model.definitions.resolve import kept_columns
from scorestream.model.expressions.tree import Type
from scorestream.pipeline.clock_check import check_clock
from scorestream.pipeline.compact import compact_deltas, tidy_archive
from scorestream.pipeline.rebuild import job as recollection
from scorestream.pipeline.rebuild import renaming
from scorestream.pipeline.rebuild.cleaned_scores import lower_cutoffs
from scorestream.pipeline.rebuild.decision import decide, describe, last_served, reading_of
from scorestream.pipeline.rebuild.excluded_letters import clear_letters
from scorestream.pipeline.rebuild.letter_review import review
from scorestream.pipeline.rebuild.restoring import restore
from scorestream.pipeline.score import target_cursors
from scorestream.storage import builds, erasures, generations, inputs, jobs, loads, streams
from scorestream.storage.database import Store
from scorestream.storage.generations import Cause, Generation

log = logging.getLogger(__name__)

_PAUSE = 300 * SECOND


def adopt(
    store: Store,
    definitions: Definitions,
    clock: Clock,
    *,
    replay: bool | None,
    again: Collection[str] = (),
    since: int | None = None,
    cause: Cause | None = None,
    held: bool = False,
    after: int | None = None,
    revert: bool = True,
) -> Generation:
    """The generation that has these definitions, which is begun if the newest one has others.

    It shares every stream and build that is not affected. A table gets a new stream if it must be read differently,
    or is named in `again`. That is filled from the archive. With `replay`, it first reads the table's topics anew, from
    `since` on, if they may hold more or the table is in `again`; with None, only if they have been read before.
    With `after`, nothing is begun unless that generation is still the newest.
    Without `revert`, definitions that the store has replaced are refused.
    """
    plans = {source: precomputed_plan(definitions, source) for source in definitions.sources}
    check_clock(store, clock)
    with store.write() as connection:
        active = generations.active(connection)
        if after is not None and active[-1].id != after:
            return active[-1]
        if not revert and generations.was_replaced(connection, definitions):
            raise ScorestreamError("the store's definitions changed meanwhile; try again")
        renamed = renaming.check(connection, definitions) if held else renaming.begin(connection, definitions)
        active = generations.active(connection)
        # A rule that `clean` took from the file may be missing from the definitions that erasure and cleaning renew.
        rescored = () if cause in ("erasure", "cleaning") else lower_cutoffs(connection, definitions, clock(), dry=held)
        decision = decide(connection, definitions, again, replay is not False, rescored)
        newest = next((generation for generation in reversed(active) if not generation.held), None)
        unchanged = newest is not None and newest.fingerprint == generations.fingerprint_of(definitions)
        if newest and unchanged and not decision.new_streams and not decision.new_builds:
            return newest if held else generations.with_dashboards(connection, newest, definitions)

        with_topics = {table for table, spec in definitions.tables.items() if spec.topics and replay and active}
        replayed = (decision.from_topics if replay is None else with_topics) & {*decision.lacking, *again}
        # Without a whole replay, a table is as outdated as it was.
        unread = {
            table: parent.reading_version
            for table, parent in decision.parents.items()
            if table in decision.from_topics and (table not in replayed or since is not None)
        }
        chosen = {
            table: decision.streams.get(table)
            or streams.create(
                connection,
                table_name=table,
                reading=reading_of(definitions, table),
                columns=_columns(connection, definitions, table),
                parent=decision.parents[table].id if table in decision.parents else None,
                replay=table in replayed,
                replay_since=since,
                settled=not active,
                reading_version=unread.get(table, streams.READING_VERSION),
            )
            for table in definitions.tables
        }
        built = {
            source: decision.builds.get(source) or builds.create(connection, plan.fingerprint)
            for source, plan in plans.items()
        }
        for building in active[1:]:
            if not ({*building.streams.values()} - {*active[0].streams.values()}) & {*chosen.values()}:
                for letters in review(connection, generations.served(connection)):
                    letters.apply(connection)
            recollection.stop(connection, building, "Another recollection took its place", clock())
        upgraded = any(parent.outdated for table, parent in decision.parents.items() if table in decision.new_streams)
        upgraded |= bool(active) and not generations.can_be_scored(connection, active[0])
        cause = cause or ("new definitions" if not unchanged else "upgrade" if upgraded else "replay")
        generation = generations.begin(connection, definitions, chosen, built, cause, clock(), held)
        if active:
            recollection.begin(
                connection, generation, renamed + describe(connection, definitions, decision, replayed), since
            )
        drop_unused(connection)
    return generation


def _columns(connection: sa.Connection, d: Definitions, table: str) -> dict[str, Type]:
    """With the fields of any former key under which records were erased, so that those stay barred."""
    spec = d.tables[table]
    former = {spec.renamed.get(name, name) for name in erasures.key_fields(connection, table)} - {*spec.exclude}
    kept = kept_columns(d, table)
    return kept | {name: "text" for name in sorted(former) if name not in kept}


def follow_loads(store: Store, clock: Clock) -> bool:
    """Begins to rebuild the tables whose loads must be judged again, as after a late message. False if none is due.

    It leaves that to a `collect` that is running, and pauses between rebuilds, since late messages may keep coming.
    """
    with store.read() as connection:
        active = generations.active(connection)
        if len(active) != 1:
            return False
        served, every = active[0], streams.every(connection)
        if not any(every[number].stale for number in served.streams.values()):
            return False
        if served.cause == "loads" and clock() < (served.served_at or 0) + _PAUSE:
            return False
        if any((job.kind, job.state) == ("collection", "collecting") for job in jobs.unfinished(connection, clock())):
            return False
    adopt(store, served.definitions, clock, replay=False, cause="loads", after=served.id)
    return True


def settle(store: Store, clock: Clock) -> bool:
    """Fills each new stream from the archive, once any replay has caught up. False if there was none."""
    with store.read() as connection:
        if not (building := generations.active(connection)[1:]):
            return False
        generation, every = building[0], streams.every(connection)
    ready = [
        stream
        for stream in map(every.__getitem__, generation.streams.values())
        if not (stream.settled or stream.stopped) and (not stream.replay or stream.watermark >= generation.created_at)
    ]
    if ready:
        tidy_archive(store)
    for stream in ready:
        restore(store, generation.definitions, stream, clock())
    return bool(ready)


def is_built(connection: sa.Connection, generation: Generation, now: int) -> bool:
    """Whether it has scored its streams, and is read as far as the served generation, so that final stays final."""
    by_build, served = (
        {target.build.id: target for target in target_cursors(connection, now)},
        generations.served(connection),
    )
    every_stream = streams.every(connection)
    if not all(every_stream[number].settled for number in generation.streams.values()):
        return False
    for source, number in generation.builds.items():
        if number not in by_build:
            return False
        target, old = by_build[number], by_build.get(served.builds.get(source, 0))
        # A halted build holds up only a generation that would halt a source anew, or that was meant to mend it.
        if old and old.build.halted and target.build.halted and (old is target or generation.cause == "erasure"):
            continue
        scored, segment, watermark = target.build.scored, target.cursor.segment, 0
        if old:
            # Under live traffic there is always a last segment to score, for the served builds too.
            segment = min(segment, old.build.scored.segment or segment)
            # A table that nobody is going to read further must not hold up the swap for ever.
            fed = [inputs.reads_topics(connection, one.id) for one in target.streams.values() if not one.stopped]
            pulled = any(generation.definitions.tables[table].pull for table in target.streams)
            same_tables = target.streams.keys() == old.streams.keys() and not pulled
            # Nor must one that was filled from the archive without a watermark, for it may be long until a worker runs.
            catches_up = any(fed) and same_tables and target.cursor.watermark
            watermark = old.build.scored.watermark
            watermark = watermark if catches_up else min(watermark, target.cursor.watermark)
        if scored.segment < segment or scored.watermark < watermark or not scored.horizon:
            return False
    return True


def swap(store: Store, clock: Clock, loaded: bool = False) -> bool:
    """Serves the building generation, in one transaction, if it is ready. A dry run is reported and dropped.

    A generation that a running load adds files to is left alone, unless the caller has `loaded` them.
    """
    with store.read() as connection:
        building = generations.active(connection)[1:]
        if not building or not is_built(connection, generation := building[0], clock()):
            return False
        if not loaded and _awaits_files(connection, generation, clock()):
            return False
        stays = generations.served(connection) if generation.held else generation
        reviews = review(connection, stays)
        job = recollection.uncompared_job(connection, generation)
    if job is not None:
        # Each grouping that is read would otherwise be rolled up from the delta log, and then again by compaction.
        while compact_deltas(store):
            pass
        compact_deltas(store, wholly=True)
        if recollection.compare(store, generation, job, clock):
            return swap(store, clock, loaded)
    with store.write() as connection:
        if generations.active(connection)[1:] != building or not is_built(connection, generation, clock()):
            return False
        if _lacks_files(connection, generation):
            abandon(connection, generation, "A file was collected meanwhile, which it would have lost", clock())
            return True
        for letters in reviews:
            letters.apply(connection)
        recollection.end(connection, generation, clock())
        if generation.held:
            generations.abandon(connection)
        else:
            renaming.finish(connection, generation.definitions)
            generations.serve(connection, generation.id, clock())
            clear_letters(connection, generation)
            log.info("Serving generation %d (%s)", generation.id, generation.cause)
        drop_unused(connection)
    return True


def abandon(connection: sa.Connection, generation: Generation, why: str, now: int) -> None:
    """Drops the building generation, with the dead letters that only its way of reading gave."""
    for letters in review(connection, generations.served(connection)):
        letters.apply(connection)
    recollection.stop(connection, generation, why, now)
    generations.abandon(connection)
    drop_unused(connection)
    renaming.undo(connection)


def drop_unused(connection: sa.Connection) -> None:
    """Deletes the builds and streams that no generation uses, but for the last stream of a table that is left out."""
    active = generations.active(connection)
    used = {number for generation in active for number in generation.streams.values()}
    builds.keep_only(connection, {number for generation in active for number in generation.builds.values()})
    streams.keep_only(connection, used | {stream.id for stream in last_served(connection).values()})


def _awaits_files(connection: sa.Connection, generation: Generation, now: int) -> bool:
    wanted = ("collection", "collecting", generation.id)
    return any((job.kind, job.state, job.generation) == wanted for job in jobs.unfinished(connection, now))


def _lacks_files(connection: sa.Connection, generation: Generation) -> bool:
    every, served = streams.every(connection), generations.served(connection)
    for number in {*generation.streams.values()} - {*served.streams.values()}:
        own = inputs.offsets(connection, number)
        theirs = inputs.positions_of(connection, [every[number].parent or 0])
        undone = loads.undone_inputs(connection, every[number].table_name)
        files = (at for at in theirs if at.input.partition is None and at.input.id not in undone)
        if any(at.next_offset > own.get(at.input.id, 0) for at in files):
            return True
    return False
