"""Sets the status of indicators, controls and risks from results, and opens and closes their issues.

A function that takes a connection needs a write transaction.
"""

import polars as pl
import sqlalchemy as sa

from scorestream.errors import UsageError
from scorestream.features.controls.tables import items as control_items
from scorestream.features.controls.tables import results as control_results
from scorestream.features.controls.tables import runs
from scorestream.features.controls.tables.items import close_issues, issues
from scorestream.features.controls.tables.runs import Run
from scorestream.storage.database import Store
from scorestream.storage.statements import insert_frame

STATUSES = {"control": ("compliant", "non-compliant"), "risk": ("normal", "elevated")}
NOT_ASSESSED = "not assessed"


def record_results(connection: sa.Connection, run: Run, found: pl.DataFrame, before: pl.DataFrame) -> None:
    """`found` is a batch with its results, and `before` how its indicators stand. Runs may arrive in any order."""
    results = found.filter(pl.col("outcome").is_not_null()).with_columns(run=pl.lit(run.id), at=pl.lit(run.at))
    insert_frame(connection, control_results.results, results)
    runs.tally(connection, run.id, dict(results["outcome"].value_counts().rows()))

    def latest(column: str, new: pl.Expr, applies: pl.Expr) -> pl.Expr:
        return pl.when(applies).then(new).otherwise(column).alias(column)

    outcome, this_run = pl.col("new outcome"), pl.lit(run.id, pl.Int64)
    newer = outcome.is_not_null() & (pl.col("run").fill_null(0) < run.id)
    decides = outcome.is_in(["pass", "fail"]) & (pl.col("status_run").fill_null(0) < run.id)
    # An indicator that failed to run stays due, so that a quarterly one is not left for a quarter.
    dealt_with = outcome.ne_missing("error") & pl.lit(run.cause == "schedule")
    rows = found.select("item", "template", pl.col("outcome", "value").name.prefix("new "))
    rows = rows.join(before.drop("template"), on="item", how="left").with_columns(
        latest("run", this_run, newer),
        latest("outcome", outcome, newer),
        latest("value", pl.col("new value"), newer),
        latest("status", outcome, decides),
        latest("status_run", this_run, decides),
        latest("previous_status", pl.col("status"), decides),
        latest("scheduled_at", pl.max_horizontal("scheduled_at", pl.lit(run.at)), dealt_with),
    )
    control_results.replace_indicators(connection, before.join(rows, on="item", how="semi"), rows)


def update_items(connection: sa.Connection, run: Run, found: pl.DataFrame, close_on_pass: bool) -> None:
    """Opens, updates and closes issues for a batch with its results, and then sets its items' status."""
    failed = found.filter(pl.col("outcome") == "fail")
    if len(failed):
        control_items.record_failures(connection, failed["item"], failed["template"][0], run.at)
    items = _with_counts(connection, found)
    if close_on_pass:
        # A failure may arrive after the later pass that has replaced it, so that too can close an issue.
        mended = items.filter(pl.col("outcome").is_in(["pass", "fail"]), pl.col("failing") == 0)
        control_items.close_issues(connection, mended["item"], run.at, "a pass")
    _set_status(connection, items)


def refresh_items(connection: sa.Connection, names: pl.Series) -> None:
    stored = control_items.find_items(connection, names).drop("failing", "errors", "issue")
    _set_status(connection, _with_counts(connection, stored))


def _with_counts(connection: sa.Connection, items: pl.DataFrame) -> pl.DataFrame:
    """Those of the items that still have indicators."""
    return items.join(control_results.counts(connection, items["item"]), on="item", maintain_order="left")


def _set_status(connection: sa.Connection, items: pl.DataFrame) -> None:
    def word(index: int) -> pl.Expr:
        return pl.col("kind").replace({kind: words[index] for kind, words in STATUSES.items()})

    items = items.join(control_items.open_issues(connection, items["item"]), on="item", how="left")
    troubled = (pl.col("failing") > 0) | pl.col("issue").is_not_null()
    status = pl.when(troubled).then(word(1)).when(pl.col("passing") > 0).then(word(0)).otherwise(pl.lit(NOT_ASSESSED))
    control_items.put_items(connection, items.with_columns(status=status))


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
