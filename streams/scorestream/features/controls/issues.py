"""Closing an issue by hand."""

import polars as pl

from scorestream.errors import UsageError
from scorestream.features.controls.statuses import refresh_items
from scorestream.features.controls.tables.items import close_issues, issues
from scorestream.storage.database import Store


def close_issue(store: Store, number: int, by: str, now: int) -> None:
    """Its control stays non-compliant for as long as an indicator's latest verdict is a failure."""
    if len(by) > 200 or not by.isprintable():
        raise UsageError("a name has at most 200 characters, all of them printable")
    with store.write() as connection:
        issue = connection.execute(issues.select().where(issues.c.id == number)).first()
        if issue is None or issue.state != "open":
            raise UsageError(f"issue {number} is closed already" if issue else f"there is no issue {number}")
        close_issues(connection, pl.Series([issue.item]), now, by)
        refresh_items(connection, pl.Series([issue.item]))
