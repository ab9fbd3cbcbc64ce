import csv

import pytest

from scorestream.clock import DAY, MINUTE
from scorestream.engine.deltas import ALWAYS
from scorestream.pipeline.materialize import audit, cells, materializer
from scorestream.pipeline.materialize.due import ALL_TIME
from scorestream.pipeline.materialize.materializer import QUIET, Materializer, materialize, republish
from scorestream.pipeline.materialize.writing import Overtaken, ScoreCounts
from scorestream.pipeline.rebuild.adoption import adopt, settle
from scorestream.pipeline.rebuild.comparison import compare_generations
from scorestream.pipeline.score import Scorer
from scorestream.query.scores import periods_of
from scorestream.storage import builds, cutoffs, reports
from scorestream.storage.reports import Subject
from tests.support.desk import instant


def stored(desk, *subject):
    with desk.store.read() as connection:
        found = reports.between(connection, Subject(*subject), ALL_TIME.start, ALL_TIME.stop)
    return {report.period: report for _, report in sorted(found.items()) if report.status != "withdrawn"}


def totals(desk, indicator="open"):
    return [(cells.decode(report.cells).get(()), report.status) for report in stored(desk, indicator).values()]


def audited(desk, indicator="open", **more):
    with desk.reader.snapshot() as snapshot:
        found = audit.score_changes(snapshot, indicator, **more)
        return [(one.cause, one.period, one.elements, one.before, one.after) for one in found]


def test_only_reports_that_differ_are_written(desk, change):
    before = stored(desk, "open")
    assert totals(desk) == [(1, "final"), (2, "final"), (3, "final"), (3, "final"), (3, "live")]
    change("2", "2024-05-31 10:00:00", "closed")
    risen = [name for name, report in stored(desk, "open").items() if report.revision > before[name].revision]
    assert risen == ["2024-05-31", "2024-06-01"]
    assert audited(desk) == [("late change", "2024-05-31", (), 3, 2)]
    assert audited(desk, grouping=("team", "site")) == [("late change", "2024-05-31", (None, "b"), 1, None)]
    assert materialize(desk.reader).counts == {}


def test_a_period_stays_live_until_its_input_is_read(desk, change):
    desk.now += DAY
    assert materialize(desk.reader).closed == {}
    assert totals(desk)[-2:] == [(3, "live"), (3, "live")]
    change("1", "2024-06-01 20:00:00", "closed")
    assert totals(desk)[-2:] == [(2, "final"), (2, "live")]
    assert audited(desk) == []


def test_new_definitions_restate_and_withdraw(desk, definitions):
    desk.define(
        definitions.replace("state = 'open'", "team = 'a'").replace('mean: {formula: "[[cost]] / [[open]]"}', "")
    )
    adopt(desk.store, desk.definitions, desk.clock, replay=False)
    settle(desk.store, desk.clock)
    while Scorer(desk.store, desk.clock).step():
        pass
    found = compare_generations(desk.reader)
    assert list(found["open"].periods.values()) == ["2024-05-29", "2024-05-30", "2024-05-31", "2024-06-01"]
    assert (found["open"].inserts, found["open"].updates, found["open"].deletes) == (0, 4, 12)
    desk.collect()
    assert stored(desk, "mean") == stored(desk, "mean", "team") == {}
    assert audited(desk)[-1] == ("new definitions", "2024-05-29", (), 2, 1)
    assert audited(desk, "mean")[-1] == ("new definitions", "2024-05-28", (), 1.5, None)


def test_a_record_dated_1970_does_not_stretch_the_range(desk, change):
    change("9", "1970-01-01 00:00:01")
    assert [value for value, _ in totals(desk)] == [2, 3, 4, 4, 4]


def test_an_earlier_record_and_republishing_extend_the_range(desk, change):
    change("9", "2024-05-27 00:00:01")
    assert next(iter(stored(desk, "open"))) == "2024-05-27"
    before, first = stored(desk, "open"), periods_of(desk.definitions, "open").holding(instant("2024-05-26"))
    assert republish(desk.reader, {"open": range(first, first + 2)}).total == ScoreCounts(inserts=1)
    after = stored(desk, "open")
    assert [name for name in after if after[name] != before.get(name)] == ["2024-05-26", "2024-05-27"]


def test_a_cutoff_drops_earlier_reports_without_a_trace(desk):
    with desk.store.write() as connection:
        cutoffs.raise_to(connection, "cost", instant("2024-05-31"))
    materialize(desk.reader)
    assert list(stored(desk, "cost")) == list(stored(desk, "mean", "team")) == ["2024-05-31", "2024-06-01"]
    assert audited(desk, None, grouping=None) == []


def test_a_materializer_with_an_older_snapshot_writes_nothing(desk, change):
    desk.now += DAY
    with desk.reader.snapshot() as old:
        late = materializer._Materialization(old, builds.dirty_periods(old.connection))
        change("1", "2024-06-01 20:00:00", "closed")
        with pytest.raises(Overtaken):
            late.run({}, ())
    assert totals(desk)[-1] == (2, "live")


def test_a_backlog_leaves_the_past_alone_until_it_pauses(desk):
    worker = Materializer(desk.reader)
    worker.step()

    def commit_and_step(pause):
        desk.now += pause
        with desk.store.write() as connection:
            builds.mark_dirty(connection, next(iter(builds.every(connection))), [ALWAYS])
        return worker.step()

    assert commit_and_step(1).counts == {}
    assert "open" in commit_and_step(MINUTE).counts
    with desk.store.read() as connection:
        assert builds.dirty_periods(connection)
    desk.now += QUIET
    worker.step()
    with desk.store.read() as connection:
        assert not builds.dirty_periods(connection)


def test_live_scores_follow_the_clock(desk, definitions):
    desk.define(definitions.replace("value: cost,", 'value: "hours_between(at, as_of)",'))
    desk.collect()
    before = totals(desk, "cost")[-1][0]
    desk.now += MINUTE
    Materializer(desk.reader).step()
    assert totals(desk, "cost")[-1][0] == pytest.approx(before + 3 / 60)


def test_the_commands_show_what_changed_and_what_was_reported(desk, change, cli):
    def rows(*arguments):
        code, out, err = cli(*arguments, "--format", "csv", env=desk.env)
        assert code == 0, err
        return list(csv.reader(out.splitlines()))[1:]

    asked = ("scores", "open", "--from", "2024-05-29", "--to", "2024-05-31")
    views = [(), ("--by", "team"), ("--by", "team", "--by", "site"), ("--element", "team=b")]
    first = [rows(*asked, *view) for view in views]
    change("2", "2024-05-30 10:00:00", "closed")
    second = [rows(*asked, *view) for view in views]
    change("4", "2024-05-29 10:00:00", team="c")
    assert [rows(*asked, *view, "--as-reported", "2024-06-01T12:00:30") for view in views] == first
    assert [rows(*asked, *view, "--as-reported", "2024-06-01T12:01:30") for view in views] == second != first
    assert rows(*asked, "--as-reported", "2024-06-01T11:00")[0] == ["2024-05-29", "", "live"]
    assert [row[:7] for row in rows("audit", "open", "--by", "team", "--period", "2024-05-30")] == [
        ["2024-06-01T12:02:00Z", "late change", "open", "2024-05-30", "team=c", "", "1"],
        ["2024-06-01T12:01:00Z", "late change", "open", "2024-05-30", "team=b", "1", ""],
    ]
    assert cli("audit", "opne", env=desk.env)[0] == 2


def test_entered_scores_are_reported_and_audited(desk, definitions):
    from scorestream.storage import entered

    desk.define(definitions + "  mood: {manual: true}\n")
    desk.collect()
    for value in (4, 5):
        with desk.store.write() as connection:
            entered.save(connection, "mood", "daily", [entered.Entered("2024-05-31", "", {}, value)], desk.now)
        materialize(desk.reader)
    assert totals(desk, "mood") == [(5, "final"), (None, "live")]
    assert audited(desk, "mood") == [("entered score", "2024-05-31", (), 4, 5)]
