"""A store's identity: a random number that it holds, and where it is, so that a copy elsewhere is another store."""

import secrets
from pathlib import Path

import sqlalchemy as sa

from scorestream.engine.fingerprint import stored_identity
from scorestream.storage.database import Store
from scorestream.storage.schema import counters, last_number

_NUMBER = "identity"

# Standbys share their primary's identifier, and no address or pooler bears on it. A server may deny the function.
_MAY_ASK = sa.text("SELECT has_function_privilege('pg_control_system()', 'execute')")
_SERVER = sa.text("SELECT system_identifier FROM pg_control_system()")


def identity_of(store: Store) -> str:
    with store.write() as connection:
        if not (number := last_number(connection, _NUMBER)):
            number = secrets.randbits(62) + 1
            connection.execute(counters.insert().values(name=_NUMBER, value=number))
        if not store.shared:
            return stored_identity(number, str(Path(store.place).resolve()))
        server = connection.scalar(_SERVER) if connection.scalar(_MAY_ASK) else None
        return stored_identity(number, server, connection.scalar(sa.select(sa.func.current_database())))
