"""What the tiles hold. The expected scores are counted from `review.TICKETS`."""

import pytest

from scorestream.engine.periods import Periods
from scorestream.errors import UsageError
from scorestream.features.dashboards.calendar import latest_period
from scorestream.features.dashboards.drawing import trend_of
from scorestream.model.definitions.load import DefinitionsError, loads
from scorestream.query.comparing import compared_period
from scorestream.query.period_names import named_periods
from tests.dashboards.review import DEFINITIONS, board_of, tile, total, values
from tests.support.desk import instant


@pytest.fixture(scope="module")
def board(desk, snapshot):
    return board_of(desk, snapshot)


def test_every_kind_of_tile_has_the_weeks_own_scores(board):
    assert board.selection.period == "2026-03-09"
    assert [one.problem for one in board.tiles if one.problem] == board.warnings == []
    assert (total(board, "Open").value, total(board, "Open").change, total(board, "Open").trend) == (5, 3, "worse")
    assert total(board, "Callers").value == 2  # the days' scores add up to 3
    assert total(board, "Urgent").value == 1
    assert values(board, "New and resolved") == {"New": [1, 1, 4], "Resolved": [0, 0, 1]}
    assert values(board, "Open by priority") == {"High": [1, 1, 1], "Low": [0, 1, 4]}
    assert list(values(board, "Open by group").items()) == [("Desk", [2]), ("Network", [2]), ("Field", [1])]
    assert values(board, "By caller") == {"bob": [3, 0]}
    assert [(line.label, line.figures[0].change) for line in tile(board, "By caller").more] == [("zoe", 1), ("ann", -1)]
    assert values(board, "Open by group and priority") == {"Desk": [None, 2], "Field": [None, 1], "Network": [1, 1]}
    assert values(board, "Arrivals") == {"Desk": [1, 1, 1], "Field": [0, 0, 1], "Network": [0, 0, 2]}
    assert values(board, "By priority") == {"High": [1, 1], "Low": [4, 0]}
    assert tile(board, "New: the records").records.rows["id"].to_list() == ["3", "4", "5", "6"]
    assert tile(board, "Survey").remarks == ["This is monthly: February 2026"]


def test_columns_are_stacked_from_zero(board):
    trend = trend_of(tile(board, "Open by priority"))
    assert [text for _, text in trend.ticks] == ["0", "2", "4", "6"]
    assert [(one.marks[-1].y, one.marks[-1].height) for one in trend.series] == [(83.33, 16.67), (16.67, 66.66)]


def test_a_target_holds_by_week_only_where_it_means_the_same(desk, snapshot, board):
    targets = {title: total(board, title).target for title in ("Open", "New", "Share", "Turnover")}
    assert targets == {"Open": 3, "New": 5, "Share": 25.2, "Turnover": None}
    share = total(board, "Share")
    assert (share.gap, share.texts[0], share.texts[1]) == (-0.2, "25.0%", "25.2%")
    assert total(board_of(desk, snapshot, period="2026-02"), "New").target is None


def test_a_filter_narrows_the_other_tiles_and_marks_its_own(desk, snapshot):
    board = board_of(desk, snapshot, "group=Network", "priority=Low")
    assert (total(board, "Open").value, total(board, "Open").target, total(board, "Callers").value) == (1, None, 1)
    lines = [(line.label, line.figures[0].value, line.is_chosen) for line in tile(board, "Open by group").lines]
    assert lines == [("Desk", 2, False), ("Field", 1, False), ("Network", 1, True)]
    assert "This is not filtered by group or priority" in tile(board, "Survey").remarks
    assert tile(board, "Urgent").remarks == ["This is not filtered by priority"]


def test_a_live_period_is_not_judged(desk, snapshot):
    board = board_of(desk, snapshot, period="today")
    figure = total(board, "Open")
    assert (figure.value, figure.before, figure.target) == (6, 5, 3)
    assert (figure.change, figure.trend, figure.gap) == (None, None, None)
    assert "is under way" in board.warnings[0]


def test_a_period_that_the_data_covers_in_part_is_named(desk, snapshot):
    assert board_of(desk, snapshot, "group=Dsek", period="2026-03-02").warnings == [
        "Week of 23 Feb 2026 may be incomplete: the first record is of Tue 24 Feb 2026",
        "no record of this period has 'Dsek' as its group",
    ]


def test_a_day_is_set_against_the_same_weekday(desk, snapshot):
    figure = total(board_of(desk, snapshot, frequency="daily"), "New")
    assert (figure.row.name, figure.compared.name, figure.change, figure.target) == ("2026-03-16", "2026-03-09", -1, 1)


@pytest.mark.parametrize(
    ("frequency", "period", "compare", "other"),
    [
        ("hourly", "2026-03-30T09:00", "usual", "2026-03-23T09:00+01:00"),  # across a change of the clocks
        ("daily", "2026-03-16", "previous", "2026-03-15"),
        ("daily", "2026-03-16", "year", "2025-03-17"),
        ("weekly", "2026-03-16", "year", "2025-03-17"),
        ("monthly", "2026-03", "year", "2025-03-01"),
        ("monthly", "2026-03", "usual", "2026-02-01"),
    ],
)
def test_comparisons(frequency, period, compare, other):
    periods = Periods(frequency, "Europe/Berlin")
    assert periods.name(compared_period(periods, named_periods(periods, period, 0)[0], compare)) == other


@pytest.mark.parametrize(("first", "week"), [("2020-01-01", "2020-03-02"), ("2020-03-10", "2020-03-09")])
def test_old_data_shows_its_last_whole_week_if_it_has_one(first, week):
    periods, recorded = Periods("weekly"), range(instant(first), instant("2020-03-12"))
    assert periods.name(latest_period(periods, recorded, instant("2026-01-01"))) == week


@pytest.mark.parametrize(
    ("elements", "wanted", "reason"),
    [
        ((), {"period": "2026-04"}, "has not begun"),
        ((), {"period": "2026-02", "frequency": "weekly"}, "covers 5 weekly periods"),
        ((), {"frequency": "weakly"}, "did you mean 'weekly'"),
        ((), {"compare": "soon"}, "cannot read 'soon'"),
        (("groop=Desk",), {}, "did you mean 'group'"),
    ],
)
def test_a_choice_that_cannot_be_shown_is_refused(desk, snapshot, elements, wanted, reason):
    with pytest.raises(UsageError, match=reason):
        board_of(desk, snapshot, *elements, **wanted)


def test_the_checks_name_each_fault_with_its_line():
    faults = {
        "{indicator: opne}": "did you mean 'open'",
        "{indicator: open, show: pie}": "expected 'figure'",
        "{indicator: open, show: bars}": "takes 1 breakdown",
        "{indicator: [open, new], show: figure}": "takes 1 indicator",
        "{indicator: [open, new], by: group, show: line}": "not for both",
        "{indicator: callers, by: group, show: stacked}": "do not add up",
        "{indicator: share, show: records}": "no records of its own",
        "{indicator: survey, by: group}": "cannot be read by 'group'",
        "{indicator: open, fields: id}": "only for a 'records' tile",
        "{show: text}": "is missing",
    }
    for fault, message in faults.items():
        with pytest.raises(DefinitionsError, match=message) as raised:
            loads(f"{DEFINITIONS}      - {fault}\n")
        assert raised.value.problems[0].location.line == DEFINITIONS.count("\n") + 1
    for recipient, message in {
        "'a@b.cd, e@f.gh'": "not one e-mail",
        "{address: a@b.cd, elements: {group: []}}": "empty",
        "{address: a@b.cd, elements: {}}": "empty",
        "{address: a@b.cd, domain: []}": "empty",
    }.items():
        with pytest.raises(DefinitionsError, match=message):
            loads(f"{DEFINITIONS}    reports: {{all: {{channel: mail, to: [{recipient}]}}}}\n")
