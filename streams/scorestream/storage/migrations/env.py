"""Alembic's entry point. It runs within the write transaction that the store has begun."""

from alembic import context

from scorestream.storage.migrate import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
