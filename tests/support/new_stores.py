"""Makes new stores quickly, by repeating the statements that the migrations sent for the first one."""

import sqlalchemy as sa

from scorestream.storage.migrate import upgrade

_SENT = {}  # by kind of database


def upgrade_as_before(connection):
    """Stands in for `upgrade`. A database that has any table is migrated for real."""
    if sa.inspect(connection).get_table_names():
        upgrade(connection)
    elif connection.dialect.name in _SENT:
        for statement, parameters in _SENT[connection.dialect.name]:
            connection.exec_driver_sql(statement, parameters)
    else:
        sent = []

        def note(_connection, cursor, statement, parameters, *_):
            if not statement.lstrip().startswith(("SELECT", "PRAGMA main.", "PRAGMA temp.")):
                sent.append((statement, parameters))

        sa.event.listen(connection, "after_cursor_execute", note)
        upgrade(connection)
        sa.event.remove(connection, "after_cursor_execute", note)
        _SENT[connection.dialect.name] = sent
