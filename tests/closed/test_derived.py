"""Closed scores that rest on rollups and history functions, and what the other interfaces make of them."""

import polars as pl
import pytest

from scorestream.clock import DAY
from scorestream.features.alerts.judging import Judge
from scorestream.features.cleaner import foreground
from scorestream.features.cleaner.forgetting import forget
from scorestream.features.export.exporting import export
from scorestream.pipeline.materialize import sharing
from scorestream.pipeline.materialize.closing import close, reopen
from scorestream.pipeline.publish import messages
from scorestream.runtime.operations.undo import set_undone
from scorestream.storage import reports
from tests.closed.books import Books
from tests.closed.test_staying import finish_cleaning

DEFINITIONS = """
tables:
  purchase:
    key: id
    updated_at: at
    rollups: {total: {table: line, field: order, aggregate: sum, value: amount}}
  line: {key: id, updated_at: at, fields: {amount: integer}}
sources: {all: {table: purchase}, dear: {table: purchase, where: total > 0}}
breakdowns: {size: {value: total}, region: {value: region}}
indicators:
  hours: {source: all, aggregate: sum, value: "hours_while(state = 'open')"}
  worth: {source: dear, aggregate: average, value: total, breakdowns: [region]}
alerts: {thresholds: {high: {indicator: worth, above: 50}}}
"""
PURCHASES = "id,at,state,region\n1,2024-05-30,open,north\n2,2024-05-31,open,south"
LINES = "id,at,order,amount\na,2024-05-30,1,10\nb,2024-05-31,2,30"
ASKED = [
    {"indicator": "hours"},
    {"indicator": "worth", "by": ["region"]},
    {"indicator": "hours", "by": ["size"]},
    {"indicator": "worth", "frequency": "monthly"},
]


@pytest.fixture
def shop(tmp_path):
    with Books(tmp_path, DEFINITIONS, now="2024-06-01T06:00") as books:
        books.collect(PURCHASES)
        yield books


@pytest.fixture
def closed(shop):
    shop.collect(LINES, "line")
    close(shop.reader, "2024-05", "ann")
    return shop


def outputs(books):
    """May's messages for the scores topic, its exported averages, and the alerts that fire."""
    with books.reader.snapshot() as snapshot:
        every = sharing.filled(snapshot.connection, reports.since(snapshot.connection, 0))
        sent = dict(message for report in every if report.period < "2024-06" for message in messages.of(report))
        export(snapshot, books.folder / "lake", new=False, scores=True, tables=())
    rows = pl.read_parquet(books.folder / "lake/indicator_scores").filter(indicator="worth", period="2024-05-31")
    return sent, rows.select("value", "value_sum", "value_count").rows(), len(Judge(books.reader).step(debounce=False))


def test_late_children_and_versions_move_nothing_until_it_is_reopened(closed):
    before, given = closed.all_of(ASKED), outputs(closed)
    assert given[0] and given[1:] == ([(20, 40, 2)], 0)
    closed.change("id,at,state,region\n1,2024-05-30 12:00,done,north")
    closed.collect("id,at,order,amount\na,2024-05-30 12:00,2,90", "line")
    assert (closed.all_of(ASKED), outputs(closed)) == (before, given)
    assert [closed.day(name, current=True)[0][0] for name in ("hours", "worth")] == [12 + 24, 120]
    assert (closed.listed("worth").count, closed.listed("worth").mismatch) == (2, None)
    reopen(closed.reader, "2024-05", "ann", "a credit note")
    assert outputs(closed)[1:] == ([(120, 120, 1)], 1)


@pytest.mark.parametrize("cause", ["rebuilt", "erased"])
def test_a_table_that_only_an_unlisted_breakdown_reads_casts_doubt_too(closed, cause):
    if cause == "rebuilt":
        set_undone(closed.store, closed.clock, 2, True)
    else:
        forget(closed.store, closed.clock, "line", ["a"])
        finish_cleaning(closed)
    assert closed.day("hours") == [(72, "final", None)]
    assert {(status, cause in reason) for *_, status, reason in closed.day("hours", by=["size"])} == {
        ("estimated", True)
    }


def test_such_a_table_that_was_unread_at_the_closing_makes_nothing_final(shop):
    shop.change(
        None,
        ", dear: {table: purchase, where: total > 0}",
        "",
        "source: dear",
        "source: all",
        "value: total, b",
        "value: '1', b",
    )
    close(shop.reader, "2024-05", "ann")
    shop.collect(LINES, "line")
    assert shop.day("hours", by=["size"]) == [("0", 72, "live", None)]
    assert [row[:3] for row in shop.day("hours", by=["size"], current=True)] == [
        ("10", 48, "final"),
        ("30", 24, "final"),
    ]


def test_such_a_table_that_was_cleaned_makes_estimates(closed):
    rules = "cleaner: {rules: {a: {table: scores, age: 1 day}, b: {table: versions, age: 1 day}}}\nindicators:"
    closed.now += 30 * DAY
    closed.change(None, "indicators:", rules, "hours: {", "hours: {retention: forever, ")
    closed.collect("id,at,order,amount\na,2024-06-05,1,15", "line")
    foreground.clean(closed.store, closed.definitions, closed.clock, [])
    finish_cleaning(closed)
    for current in (False, True):
        assert {row[-2] for row in closed.day("hours", by=["size"], current=current)} == {"estimated"}
    assert "'line' was cleaned" in closed.day("hours", "2024-06-02", by=["size"])[0][-1]
