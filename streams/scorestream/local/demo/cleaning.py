"""The cleaner's part in the demo."""

import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

from scorestream.clock import SECOND

_EMAILS = 60_000  # one every two minutes, so that about two thirds are due


def cleaner_section(folder: Path, now: int) -> dict[str, Any]:
    """Makes a service desk's mail database in the folder, and gives the `cleaner` section that thins it out.

    A worker with that section begins its first run as it starts.
    """
    database, url = folder.resolve() / "mail.db", folder.resolve() / "mail.url"
    database.unlink(missing_ok=True)
    with closing(sqlite3.connect(database)) as connection, connection:
        connection.execute("CREATE TABLE emails (id integer PRIMARY KEY, sent_at timestamp, state text)")
        connection.execute("CREATE TABLE attachments (id integer PRIMARY KEY, email integer REFERENCES emails)")
        connection.execute("CREATE INDEX attached ON attachments (email)")
        emails = ((n, now // SECOND - 120 * (_EMAILS - n), "sent" if n % 50 else "held") for n in range(_EMAILS))
        connection.executemany("INSERT INTO emails VALUES (?, datetime(?, 'unixepoch'), ?)", emails)
        connection.execute("INSERT INTO attachments (email) SELECT id FROM emails WHERE id % 7 = 0")
    url.write_text(f"sqlite:///{database}")
    old_mail = {"table": "emails", "match": "sent_at", "age": "30 days", "where": "state = 'sent'", "cascade": True}
    return {
        "databases": {"mail": {"url_file": str(url)}},
        "rules": {"old_mail": {"database": "mail", **old_mail}, "job_logs": {"table": "job_logs", "age": "90 days"}},
    }
