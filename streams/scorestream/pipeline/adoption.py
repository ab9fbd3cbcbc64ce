"""Changed definitions, and recollections, become a new generation beside the served one, and then replace it."""

import logging
from collections.abc import Collection
from typing import Any

import sqlalchemy as sa

from scorestream.clock import Clock
from scorestream.definitions.model import Definitions
from scorestream.definitions.resolve import kept_columns
from scorestream.engine.plan import collected_plan
from scorestream.pipeline.carry_over import carry_over
from scorestream.pipeline.scoring import goals
from scorestream.store import builds, generations, streams
from scorestream.store.database import Store
from scorestream.store.generations import Cause, Generation
from scorestream.store.streams import Stream

log = logging.getLogger(__name__)

# These change what is done with versions, or where they come from, but not what a message means.
_NOT_READING = {"topics", "created_at", "fields", "keep", "complete_from", "references", "domain"}


def adopt(
    store: Store,
    definitions: Definitions,
    clock: Clock,
    *,
    replay: bool,
    again: Collection[str] = (),
    since: int | None = None,
    cause: Cause | None = None,
    held: bool = False,
) -> Generation:
    """The generation that has these definitions, which is begun if the newest one has others.

    It shares with the served one every stream and build that is not affected. A table gets a new stream if it must
    be read differently, or is named in `again`. With `replay`, that reads the table's topics anew, from `since` on.
    """
    plans = {source: collected_plan(definitions, source) for source in definitions.sources}
    with store.write() as connection:
        active, every_build = generations.active(connection), builds.every(connection)

        def reusable(generation: Generation, source: str, chosen: dict[str, int]) -> bool:
            build = every_build.get(generation.builds.get(source, 0))
            same_streams = all(
                generation.streams.get(part.table) == chosen[part.table] for part in plans[source].reach.walk()
            )
            return build is not None and build.plan == plans[source].fingerprint and same_streams

        newest = next((generation for generation in reversed(active) if not generation.held), None)
        unchanged = newest is not None and newest.fingerprint == generations.fingerprint_of(definitions)
        if newest and unchanged and not again and all(reusable(newest, source, newest.streams) for source in plans):
            return newest

        served = active[0] if active else None
        chosen, parents = {}, last_served(connection)
        for table, spec in definitions.tables.items():
            parent = parents.get(table)
            if parent and table not in again and suffices(parent, definitions):
                chosen[table] = parent.id
            else:
                chosen[table] = streams.create(
                    connection,
                    table_name=table,
                    reading=reading_of(definitions, table),
                    columns=kept_columns(definitions, table),
                    parent=parent and parent.id,
                    replay=replay and served is not None and bool(spec.topics),
                    replay_since=since,
                    settled=served is None,
                )
        built = {
            source: served.builds[source]
            if served and reusable(served, source, chosen)
            else builds.create(connection, plan.fingerprint)
            for source, plan in plans.items()
        }
        cause = cause or ("replay" if unchanged else "new definitions")
        generation = generations.begin(connection, definitions, chosen, built, cause, clock(), held)
        drop_unused(connection)
    return generation


def reading_of(definitions: Definitions, table: str) -> dict[str, Any]:
    spec = definitions.tables[table]
    reading = spec.model_dump(mode="json", exclude=_NOT_READING, exclude_defaults=True)
    return reading | ({"keep": "all"} if spec.keep == "all" else {})


def suffices(stream: Stream, definitions: Definitions) -> bool:
    """Whether its versions are what these definitions would have kept, or more."""
    needed = kept_columns(definitions, stream.table_name)
    same_reading = stream.reading == reading_of(definitions, stream.table_name)
    return same_reading and all(stream.type_of(name) == kind for name, kind in needed.items())


def settle(store: Store) -> bool:
    """Completes each new stream whose replay has caught up with what its parent held. False if there was none."""
    with store.read() as connection:
        active, every = generations.active(connection), streams.every(connection)
    ready = [
        (generation, stream)
        for generation in active[1:]
        for stream in map(every.__getitem__, generation.streams.values())
        if not stream.settled and (not stream.replay or stream.read_until >= generation.created_at)
    ]
    for generation, stream in ready:
        carry_over(store, generation.definitions, stream)
    return bool(ready)


def is_built(connection: sa.Connection, generation: Generation, now: int) -> bool:
    """Whether it has scored all that its streams hold, or as much as the served generation has of the same streams."""
    every, served = goals(connection, now), generations.served(connection)
    by_build, every_stream = {goal.build.id: goal for goal in every}, streams.every(connection)
    if not all(every_stream[number].settled for number in generation.streams.values()):
        return False
    for source, number in generation.builds.items():
        if number not in by_build:
            return False
        # Under live traffic there is always a last segment to score, for the served builds too.
        enough = by_build[number].cursor
        if old := by_build.get(served.builds.get(source, 0)):
            enough = enough._replace(segment=min(enough.segment, old.build.scored.segment or enough.segment))
        if by_build[number].build.scored.segment < enough.segment or not by_build[number].build.scored.horizon:
            return False
    return True


def swap(store: Store, clock: Clock) -> bool:
    """Serves the building generation, in one transaction, if it is ready."""

    def ready(connection: sa.Connection) -> Generation | None:
        building = generations.active(connection)[1:]
        return next((g for g in building if not g.held and is_built(connection, g, clock())), None)

    with store.read() as connection:
        if not ready(connection):
            return False
    with store.write() as connection:
        if not (generation := ready(connection)):
            return False
        generations.serve(connection, generation.id, clock())
        drop_unused(connection)
    log.info("Serving generation %d (%s)", generation.id, generation.cause)
    return True


def drop_unused(connection: sa.Connection) -> None:
    """Deletes the builds that no generation uses, and the streams too, but for the last of a table that was left out."""
    active = generations.active(connection)
    used = {number for generation in active for number in generation.streams.values()}
    builds.keep_only(connection, {number for generation in active for number in generation.builds.values()})
    streams.keep_only(connection, used | {stream.id for stream in last_served(connection).values()})


def last_served(connection: sa.Connection) -> dict[str, Stream]:
    """By table, the stream that was served last, also for a table that the definitions no longer have."""
    every = streams.every(connection)
    return {table: every[number] for table, number in generations.last_streams(connection).items() if number in every}
