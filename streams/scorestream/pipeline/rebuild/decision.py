"""Decides which of a store's streams and builds new definitions can keep, and which must be made anew."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import Any

import sqlalchemy as sa

from scorestream.engine.plan import precomputed_plan
from scorestream.model.definitions.model import Definitions
from scorestream.model.definitions.resolve import frequency_of, kept_columns
from scorestream.model.definitions.table import Table
from scorestream.pipeline.rebuild import renaming
from scorestream.storage import archive, builds, entered, generations, inputs, streams
from scorestream.storage.streams import Stream

# These change what is done with versions, or where they come from, but not what a message means.
_NOT_READING = {"topics", "created_at", "milestones", "fields", "keep", "complete_from", "references", "domain"}
_NOT_READING |= {"renamed_from", "archive", "pull", "clusters", "rollups"}


@dataclass(frozen=True)
class Decision:
    streams: dict[str, int]  # by table, those that go on
    builds: dict[str, int]  # by source, those that go on
    new_streams: dict[str, str]  # by table, why it needs one
    new_builds: dict[str, str]  # by source, why it needs one
    parents: dict[str, Stream]  # by table, the stream that was served last
    from_topics: set[str]  # the tables with topics, but for those that have had only files
    lacking: set[str]  # the tables whose topics may hold what their archives lack


def decide(
    connection: sa.Connection,
    d: Definitions,
    again: Collection[str] = (),
    replaying: bool = True,
    rescored: Collection[int] = (),
) -> Decision:
    """The tables in `again` get a new stream in any case. Work under way is kept if it still serves.

    So does a table that an earlier release read, unless that needs its topics and the caller is not `replaying` any.
    The builds in `rescored` do not go on.
    """
    active = [generation for generation in generations.active(connection) if not generation.held]
    every, every_build, parents = streams.every(connection), builds.every(connection), last_served(connection)
    positions = inputs.positions_of(connection, [stream.id for stream in parents.values()])
    fed = {every[at.stream].table_name for at in positions if at.input.partition is not None}
    from_topics = {name for name, spec in d.tables.items() if spec.topics and (name in fed if name in parents else fed)}
    read = {(every[at.stream].table_name, at.input.name) for at in positions if at.input.partition is not None}

    def unread(stream: Stream) -> list[str]:
        return unread_topics(connection, stream, d.tables[stream.table_name])

    def lacks(stream: Stream) -> str | None:
        if stream.stale:
            return "its loads have changed"
        if topics := unread(stream):
            return f"it has not read {', '.join(topics)}"
        renewable = replaying or stream.table_name not in from_topics
        return shortfall(stream, d) or ("an earlier release read it" if stream.outdated and renewable else None)

    kept_streams, new_streams = {}, {}
    for table in d.tables:
        candidates = [parents[table]] if table in parents else []
        if active[1:] and (begun := every.get(active[1].streams.get(table, 0))) and begun not in candidates:
            # Where the served stream would have done, a new one was asked for, and an edit must not undo that.
            asked_for = candidates and not shortfall(candidates[0], active[1].definitions)
            candidates = [begun] if asked_for else [*candidates, begun]
        if table in again:
            new_streams[table] = "it was asked for"
        elif enough := [stream for stream in candidates if not lacks(stream)]:
            kept_streams[table] = enough[0].id
        else:
            new_streams[table] = (candidates and lacks(candidates[0])) or "it is new"

    kept_builds, new_builds = {}, {}
    for source in d.sources:
        plan = precomputed_plan(d, source)
        tables = {part.table for part in plan.projection.walk()}
        earlier = [generation for generation in active if source in generation.builds]
        alike = [
            generation for generation in earlier if every_build[generation.builds[source]].plan == plan.fingerprint
        ]
        same = [g for g in alike if all(g.streams.get(table) == kept_streams.get(table, 0) for table in tables)]
        if same and not (same := [g for g in same if g.builds[source] not in rescored]):
            new_builds[source] = "scores that were cleaned are to be kept again"
        elif same:
            kept_builds[source] = same[0].builds[source]
        else:
            changed = "what it collects, or how that is scored, has changed" if earlier else "it is new"
            new_builds[source] = "a table that it reads is renewed" if alike else changed

    lacking = {
        table
        for table in new_streams
        if any((table, topic) not in read for topic in d.tables[table].qualified_topics)
        or (table in parents and (unread(parents[table]) or _archive_lacks(connection, d, parents[table])))
    }
    return Decision(kept_streams, kept_builds, new_streams, new_builds, parents, from_topics, lacking)


def unread_topics(connection: sa.Connection, stream: Stream, table: Table) -> list[str]:
    """Those of the table's topics that the stream's watermark says nothing of, though it does of others."""
    read = {at.input.name for at in inputs.positions_of(connection, [stream.id]) if at.input.partition is not None}
    if not (read and stream.watermark):
        return []
    # It keeps its positions in a topic that was taken out, while its watermark goes on.
    for generation in generations.active(connection):
        if generation.streams.get(stream.table_name) == stream.id:
            read.intersection_update(generation.definitions.tables[stream.table_name].qualified_topics)
            break
    return [topic for topic in table.qualified_topics if topic not in read]


def _archive_lacks(connection: sa.Connection, d: Definitions, parent: Stream) -> bool:
    table = d.tables[parent.table_name]
    forms = archive.forms_of(connection, parent.table_name)
    excluded = {name for form in forms for name in form.settings.get("excluded", ())}
    narrow = any(form.kind == "versions" and not kept_by(form, parent).outdated for form in forms)
    return narrow or parent.outdated or bool(parent.stopped) or bool(excluded - {*table.exclude})


def kept_by(form: archive.Form, stream: Stream) -> Stream:
    """The table's stream as it was when it gave the form's versions."""
    return replace(stream, **form.settings)


def describe(connection: sa.Connection, d: Definitions, decision: Decision, replayed: Collection[str]) -> list[str]:
    """A sentence for each table and source that is made anew."""
    lines = []
    for table, why in decision.new_streams.items():
        how = "is replayed from its topics" if table in replayed else "is rebuilt from its archive"
        lines.append(f"Table '{table}' {how}: {why}" if table in decision.parents else f"Table '{table}' is new")
        if parent := decision.parents.get(table):
            forms = [one for one in archive.forms_of(connection, table) if one.kind == "versions"]
            needed = kept_columns(d, table)
            if lacking := [name for name in needed if not all(kept_by(one, parent).type_of(name) for one in forms)]:
                where = "what Kafka no longer holds" if table in replayed else "files until they are collected again"
                lines.append(f"Scores that need {', '.join(lacking)} of table '{table}' are withheld for {where}")
    return lines + [f"Source '{source}' is scored anew: {why}" for source, why in decision.new_builds.items()]


def foresee(connection: sa.Connection, d: Definitions) -> list[str]:
    """What deploying the definitions would do, in sentences."""
    stored, _ = renaming.as_stored(connection, d)
    served, decision = generations.served(connection), decide(connection, stored)
    lines = renaming.check(connection, d) + describe(
        connection, stored, decision, decision.from_topics & decision.lacking
    )
    for kind, old, new in (
        ("Table", served.streams, {*stored.tables, *d.dropped.tables}),
        ("Source", served.builds, d.sources),
    ):
        lines += [f"{kind} '{name}' is left out" for name in old if name not in new]
    hidden = list(_hidden_entered_scores(connection, served.definitions, d))
    if generations.was_replaced(connection, d):
        lines.append("The store has newer definitions than these; 'run' and 'collect' take these only with --revert")
    same = served.fingerprint == generations.fingerprint_of(d)
    return (lines or ["These definitions are being served" if same else "Nothing needs to be rebuilt"]) + hidden


def _hidden_entered_scores(connection: sa.Connection, old: Definitions, new: Definitions) -> Iterator[str]:
    """Entered scores belong to an indicator's name and frequency, and no rebuild can make them again."""
    heirs = {former: name for name, indicator in new.indicators.items() for former in indicator.renamed_from}
    for name in old.indicators:
        frequency, heir = frequency_of(old, name), name if name in new.indicators else heirs.get(name)
        if heir and frequency_of(new, heir) != frequency and entered.of(connection, name, frequency):
            yield f"The {frequency} scores entered for '{name}' are kept, but not shown until it is {frequency} again"


def reading_of(d: Definitions, table: str) -> dict[str, Any]:
    """The settings that decide what a message means."""
    spec = d.tables[table]
    reading = spec.model_dump(mode="json", exclude=_NOT_READING, exclude_defaults=True)
    if spec.fields.get(spec.updated_at or "") == "date":
        reading["the day's start"] = f"{d.day_starts_at} {d.timezone}"
    return reading | ({"keep": "all"} if spec.keep == "all" else {})


def read_differently(one: dict[str, Any], other: dict[str, Any]) -> list[str]:
    return sorted(name for name in one | other if one.get(name) != other.get(name))


def shortfall(stream: Stream, d: Definitions) -> str | None:
    """Why its versions are not what these definitions would have kept, or more. None if they are."""
    needed = kept_columns(d, stream.table_name)
    if settings := read_differently(stream.reading, reading_of(d, stream.table_name)):
        return f"{', '.join(settings)} changed"
    if missing := [name for name in needed if not (name in stream.columns if stream.patchy else stream.type_of(name))]:
        return f"it has not kept {', '.join(missing)}"
    # A type that is no longer declared must stop rejecting records.
    if retyped := [n for n in needed | stream.columns if stream.type_of(n) != needed.get(n, "text")]:
        return f"the type of {', '.join(retyped)} changed"
    return None


def last_served(connection: sa.Connection) -> dict[str, Stream]:
    """By table, the stream that was served last, also for a table that the definitions no longer have."""
    every = streams.every(connection)
    return {table: every[number] for table, number in generations.last_streams(connection).items() if number in every}
