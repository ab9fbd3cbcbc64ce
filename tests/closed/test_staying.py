"""A closed period stays as it was, whatever happens later, or says why it may not have."""

import pytest

from scorestream.errors import UsageError
from scorestream.features.cleaner import foreground
from scorestream.features.cleaner.forgetting import forget
from scorestream.features.cleaner.renewal import renew
from scorestream.pipeline.materialize.closing import close
from scorestream.pipeline.steps import catch_up
from scorestream.query.entering import WrittenScore, enter
from scorestream.runtime.operations import recollect
from scorestream.runtime.operations.undo import set_undone
from tests.closed.books import LATE, STORED, UNSTORED


def finish_cleaning(books):
    while renew(books.store, books.clock):
        catch_up(books.store, books.clock)


def test_closing_changes_no_score_and_late_changes_then_move_none(unclosed):
    books = unclosed
    before, views = books.all_of(STORED + UNSTORED), books.views()
    assert close(books.reader, "2024-05", "ann") == ["Closed through 2024-05-31 for 4 indicators."]
    books.change(LATE)
    assert books.all_of(STORED + UNSTORED) == before
    assert {row for row in books.views() if row[1] != "rome"} == views
    assert {row[3] for row in books.views() if row[:2] == ("open", "rome")} == {0}
    assert books.day("open", current=True) == [(3, "final", None)]
    assert books.day("open", "2024-06-01") == [(4, "final", None)]
    assert books.day("open", "2024-06-01", series="3d running SUM") == [(2 + 2 + 4, "final", None)]
    assert books.listed().rows["id"].to_list() == ["1", "2"]
    assert books.listed(current=True).rows["id"].to_list() == ["2", "4", "5"]


def test_edits_move_nothing(books):
    before, views = books.all_of(STORED + UNSTORED), books.views()
    edits = ("state = 'open'", "state = 'done'", "] / [", "] * [", "average", "max", "cost * 10", "cost + 1")
    books.change(LATE, *edits)
    assert books.all_of(STORED + UNSTORED) == before
    assert (books.listed().count, books.listed().mismatch) == (2, None)
    assert "formula has been edited" in books.listed("anns").mismatch
    books.change(None, "caller, size]", "caller]", ', size: {value: "cost + 1"}', "", "domain: site", "keep: [site]")
    assert books.views() == views


def test_a_breakdown_that_is_added_later_is_withheld(books):
    books.change(None, "breakdowns: {", "breakdowns: {team: {value: team}, ", "caller, size]", "caller, size, team]")
    reason = "this was not stored at the closing, and there was no breakdown 'team' then"
    assert books.day("open", by=["team"]) == [(None, None, "withheld", reason)]
    assert len(books.day("open", by=["team"], current=True)) == 2


def test_a_recollection_and_an_undone_load(books):
    stored, unstored, views = books.all_of(STORED), books.all_of(UNSTORED), books.views()
    books.change(LATE)
    recollect.finish(books.store, None, books.clock, recollect.begin(books.store, books.definitions, books.clock))
    doubt = ("estimated", "this was not stored at the closing, and table 't' has been rebuilt since")
    assert books.all_of(UNSTORED) == [[(*row[:-2], *doubt) for row in answer] for answer in unstored]
    assert (books.listed().rows["id"].to_list(), books.listed().mismatch) == (["1", "2"], None)
    set_undone(books.store, books.clock, 1, True)
    assert books.all_of(STORED) == stored
    assert {row for row in books.views() if row[1] != "rome"} == views
    assert books.listed().mismatch.endswith("give 0: table 't' has been rebuilt since")


def test_the_cleaner(books):
    stored, views = books.all_of(STORED), books.views()
    rules = "cleaner: {rules: {a: {table: scores, age: 1 day}, b: {table: versions, age: 1 day}}}\nindicators:"
    books.change(LATE, "indicators:", rules)
    foreground.clean(books.store, books.definitions, books.clock, [])
    finish_cleaning(books)
    catch_up(books.store, books.clock)
    assert books.read("open", current=True) == []
    assert books.all_of(STORED) == stored
    assert {row for row in books.views() if row[1] != "rome"} == views
    assert "cleaner has removed its records" in books.read(**UNSTORED[0])[-1][-1]
    assert "cleaner has removed" in books.listed().refusal


def test_an_erasure_takes_the_record_and_leaves_the_values(on_postgresql):
    books = on_postgresql
    forget(books.store, books.clock, "t", ["2"])
    finish_cleaning(books)
    callers = dict(row[:2] for row in books.day("open", by=["caller"]))
    assert [(name[:8], value) for name, value in callers.items()] == [("(erased ", 1), ("ann", 1)]
    assert [row[0][:8] for row in books.day("open", by=["size"])] == ["10", "(erased "]
    assert books.day("open") == [(2, "final", None)]
    assert not [row for row in books.views() if {"zelda", "lima", "30"} & {*row}]
    assert (books.listed().count, books.listed().mismatch is None) == (1, False)
    assert {row[-2] for row in books.day("mean", by=["caller"])} == {"estimated"}


def test_a_renamed_indicator_or_table_keeps_its_closed_periods(books):
    before = books.all_of(STORED + UNSTORED)
    renames = ("  open: {s", "  backlog: {renamed_from: open, s", "[[open", "[[backlog")
    books.change(LATE, *renames, "{t: {", "{u: {renamed_from: t, ", "table: t,", "table: u,")
    asked = [one | {"indicator": one["indicator"].replace("open", "backlog")} for one in STORED + UNSTORED]
    assert books.all_of(asked) == before
    assert books.listed("backlog").rows["id"].to_list() == ["1", "2"]


def test_what_would_take_closed_scores_away_is_refused(books):
    with pytest.raises(UsageError, match="2024-05-31 of 'staff' is closed"):
        enter(books.reader, "staff", [WrittenScore("2024-05-31", "1")])
    with pytest.raises(UsageError, match="has closed periods"):
        books.change(None, "table: t,", "table: t, timezone: Asia/Tokyo,")
    with pytest.raises(UsageError, match="lack indicator 'staff', whose closed scores"):
        books.change(None, " timezone: Asia/Tokyo,", "", "  staff: {manual: true}", "")
    books.change(None, "indicators:", "dropped: {indicators: [staff]}\nindicators:")
    assert "staff" not in {row[0] for row in books.views()}
