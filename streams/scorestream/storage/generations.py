"""Generations: a set of definitions, with the stream of each table and the build of each source that serve it.

One generation is served and at most one is building. They share what did not change between them.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal

import sqlalchemy as sa

from scorestream.engine.fingerprint import stored_identity
from scorestream.engine.plan import Plan, precomputed_plan
from scorestream.errors import ScorestreamError
from scorestream.model.definitions.model import Definitions
from scorestream.storage import builds
from scorestream.storage.builds import Build
from scorestream.storage.schema import Instant, metadata, next_number

State = Literal["building", "served", "retired", "superseded"]
Cause = Literal["new definitions", "replay", "upgrade", "erasure", "cleaning", "loads"]

generations = sa.Table(
    "generations",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("state", sa.Text, nullable=False, index=True),
    sa.Column("cause", sa.Text, nullable=False),
    sa.Column("fingerprint", sa.Text, nullable=False),
    sa.Column("document", sa.Text, nullable=False),
    sa.Column("streams", sa.JSON, nullable=False),
    sa.Column("builds", sa.JSON, nullable=False),
    sa.Column("held", sa.Boolean, nullable=False),
    sa.Column("created_at", Instant, nullable=False),
    sa.Column("served_at", Instant),
)


@dataclass(frozen=True)
class Generation:
    id: int
    state: State
    cause: Cause
    fingerprint: str
    document: str  # the definitions, as JSON
    streams: dict[str, int]  # by table
    builds: dict[str, int]  # by source
    held: bool  # it is built only to be compared, and never swapped in
    created_at: int
    served_at: int | None

    @property
    def definitions(self) -> Definitions:
        return _parsed(self.document)

    def plan(self, source: str) -> Plan:
        return precomputed_plan(self.definitions, source)

    def fits(self, by_source: Mapping[str, Build]) -> bool:
        """Whether those builds were begun under its plans."""
        return all(build.plan == self.plan(source).fingerprint for source, build in by_source.items())


def document_of(definitions: Definitions) -> str:
    # Without defaults, so that a release which adds a setting leaves fingerprints as they are.
    return definitions.model_dump_json(exclude_defaults=True)


def fingerprint_of(definitions: Definitions) -> str:
    """Dashboards bear on no score, so editing one begins no generation."""
    return stored_identity(document_of(definitions.model_copy(update={"dashboards": {}})))


def active(connection: sa.Connection) -> list[Generation]:
    """The served generation, then the one that is building, if any. Empty for a new store."""
    return [Generation(*row) for row in connection.execute(_ACTIVE)]


def every(connection: sa.Connection) -> list[Generation]:
    return [Generation(*row) for row in connection.execute(sa.select(generations).order_by(generations.c.id))]


def find(connection: sa.Connection, generation: int) -> Generation:
    return Generation(*connection.execute(sa.select(generations).filter_by(id=generation)).one())


def served(connection: sa.Connection) -> Generation:
    if not (found := active(connection)):
        raise ScorestreamError("the store is empty; 'scorestream collect' or 'scorestream run' fills it")
    return found[0]


def was_replaced(connection: sa.Connection, definitions: Definitions) -> bool:
    """Whether the store once had these definitions and has newer ones now."""
    known = sa.select(generations.c.fingerprint).where(~generations.c.held)
    current = [generation.fingerprint for generation in active(connection) if not generation.held]
    ours = fingerprint_of(definitions)
    return ours in connection.scalars(known).all() and ours != current[-1]


def can_be_scored(connection: sa.Connection, generation: Generation) -> bool:
    """False if another release, or other time zone rules, began one of its builds."""
    every = builds.every(connection, generation.builds.values())
    return generation.fits({source: every[number] for source, number in generation.builds.items()})


def last_streams(connection: sa.Connection) -> dict[str, int]:
    """By table, its stream in the last served generation that had the table."""
    query = sa.select(generations.c.streams).where(generations.c.served_at.is_not(None)).order_by(generations.c.id)
    return {table: stream for streams in connection.scalars(query) for table, stream in streams.items()}


def begin(
    connection: sa.Connection,
    definitions: Definitions,
    streams: dict[str, int],
    builds: dict[str, int],
    cause: Cause,
    now: int,
    held: bool = False,
) -> Generation:
    """It replaces any that is building. A store's first generation is served at once."""
    # It is remembered, so that a worker which restarts with its definitions does not bring them back.
    connection.execute(generations.update().where(generations.c.state == "building").values(state="superseded"))
    first = not active(connection)
    generation = Generation(
        next_number(connection, "generation"),
        "served" if first else "building",
        cause,
        fingerprint_of(definitions),
        document_of(definitions),
        streams,
        builds,
        held and not first,
        now,
        now if first else None,
    )
    connection.execute(generations.insert(), vars(generation))
    return generation


def rewrite(connection: sa.Connection, generation: Generation) -> None:
    connection.execute(generations.update().filter_by(id=generation.id).values(vars(generation)))


def with_dashboards(connection: sa.Connection, generation: Generation, definitions: Definitions) -> Generation:
    """Stores the dashboards of definitions that are otherwise the generation's."""
    if generation.definitions.dashboards != definitions.dashboards:
        rewrite(connection, generation := replace(generation, document=document_of(definitions)))
    return generation


def abandon(connection: sa.Connection) -> None:
    connection.execute(generations.delete().where(generations.c.state == "building"))


def serve(connection: sa.Connection, generation: int, now: int) -> None:
    connection.execute(generations.update().where(generations.c.state == "served").values(state="retired"))
    connection.execute(generations.update().where(generations.c.id == generation).values(state="served", served_at=now))


_ACTIVE = (
    sa.select(generations)
    .where((generations.c.state == "served") | (generations.c.state == "building"))
    .order_by(generations.c.id)
)


@lru_cache(maxsize=32)
def _parsed(document: str) -> Definitions:
    return Definitions.model_validate_json(document)
