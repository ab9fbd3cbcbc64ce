"""The schemas that a Schema Registry has given, so that kept messages can be read again without it."""

from dataclasses import dataclass

import sqlalchemy as sa

from scorestream.storage.database import Store
from scorestream.storage.schema import metadata
from scorestream.storage.statements import upsert

message_schemas = sa.Table(
    "message_schemas",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),  # the registry's number or GUID
    sa.Column("schema", sa.Text, nullable=False),  # JSON, with its type and the schemas that it refers to
)


def every(connection: sa.Connection, **equal: str) -> dict[str, str]:
    return dict(connection.execute(sa.select(message_schemas).filter_by(**equal)).all())


@dataclass(frozen=True)
class StoredSchemas:
    """By id. It uses transactions of its own, so its caller may be within a read but not within a write."""

    store: Store

    def get(self, id: str, /) -> str | None:
        with self.store.read() as connection:
            return every(connection, id=id).get(id)

    def __setitem__(self, id: str, schema: str, /) -> None:
        with self.store.write() as connection:
            connection.execute(
                upsert(connection, message_schemas).on_conflict_do_nothing(), {"id": id, "schema": schema}
            )
