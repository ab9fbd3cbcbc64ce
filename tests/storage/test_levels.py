"""A grouping's blocks give the right sums for any window, and reads and late changes touch few of them."""

from types import SimpleNamespace

import numpy as np
import orjson
import polars as pl
import pytest

from scorestream.clock import MINUTE
from scorestream.engine.deltas import net
from scorestream.engine.periods import NEVER
from scorestream.engine.plan import PERIOD, ROWS, Plan
from scorestream.engine.totals import running
from scorestream.pipeline import compact, score
from scorestream.pipeline.steps import Steps
from scorestream.query import stored_deltas
from scorestream.query.cache import Cache
from scorestream.query.limit_use import limit_use
from scorestream.query.stored_deltas import StoredDeltas
from scorestream.storage import aggregates, builds, merging
from scorestream.storage.database import Store
from scorestream.storage.levels import Levels
from scorestream.storage.merging import Merger
from tests.support.desk import Desk
from tests.support.oracle_trial import Feed

TEAM = ("by:team",)
DEFINITIONS = """
limits: {max_breakdown_elements: 50, nested_collection: NESTED}
tables: {ticket: {key: id, updated_at: at, domain: site}}
sources: {open: {table: ticket, where: state = 'open'}}
breakdowns: {team: {value: team}}
indicators: {open: {source: open, breakdowns: [team]}}
"""


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(merging, "BLOCK_ROWS", 12)
    monkeypatch.setattr(merging, "FAN_OUT", 2)


@pytest.fixture
def grouping(tmp_path):
    """One with a count by team, in a write transaction."""
    plan = Plan("open", None, None, False, None, groupings={TEAM: {ROWS}})
    plan.fingerprint, cache = "plan", Cache()
    with Store(f"sqlite:///{tmp_path}/s.db") as store, store.write() as connection:
        build = builds.create(connection, "plan")

        def blocks():
            return aggregates.contents(connection, build)

        def adding(frame):
            return Merger(connection, TEAM, blocks()).adding(net([frame], TEAM))

        yield SimpleNamespace(
            blocks=blocks,
            adding=adding,
            commit=lambda rewrite: aggregates.replace(connection, build, [rewrite]),
            stored=lambda live=NEVER: StoredDeltas(connection, cache, plan, build, live),
        )


def deltas(teams, periods, rows=1):
    frame = pl.DataFrame({TEAM[0]: teams, PERIOD: periods, ROWS: rows})
    return frame.cast({TEAM[0]: pl.String, PERIOD: pl.Int32, ROWS: pl.Int64})


def sums(frame, window):
    return sorted(running(frame, TEAM, ROWS, window).rows())


def test_any_window_has_the_sums_of_all_that_was_added(grouping, monkeypatch):
    monkeypatch.setattr(stored_deltas, "_WORTH_TOTALLING", 5)
    random, added = np.random.default_rng(0), [deltas([0], [NEVER])]
    grouping.commit(grouping.adding(added[0]))
    for turn in range(24):
        periods = random.integers(*((turn * 8, turn * 8 + 8) if turn % 2 else (0, turn * 8 + 1)), 20)
        new = deltas(random.integers(4, size=20), periods, random.choice([-1, 1, 2], 20))
        added.append(added[turn - 4].with_columns(-pl.col(ROWS)) if turn % 5 == 4 else new)
        assert grouping.commit(grouping.adding(added[-1]))
        start = int(random.integers(turn * 8 + 1))
        for window in (range(start, start + 1), range(start, start + 40)):
            for live in (NEVER, start, start // 2):  # the cache outlasts the present period
                assert sums(grouping.stored(live).during(TEAM, window), window) == sums(pl.concat(added), window)
    assert Levels(grouping.blocks()).height >= 3
    assert (
        pl.concat(grouping.stored().summaries(TEAM, "all", lambda some: some))
        .sort(*TEAM, PERIOD)
        .equals(net(added, TEAM).sort(*TEAM, PERIOD))
    )


def test_a_read_and_a_late_change_touch_one_range_of_each_level(grouping, monkeypatch):
    grouping.commit(grouping.adding(deltas(np.arange(1200) % 3, np.arange(1200) // 3)))
    height, opened, read = Levels(grouping.blocks()).height, [], aggregates.read
    assert len(grouping.blocks()) > 100 and height == 4
    monkeypatch.setattr(aggregates, "read", lambda connection, some: opened.extend(some) or read(connection, some))
    window = range(333, 334)
    assert [row[1] for row in sums(grouping.stored().during(TEAM, window), window)] == [334] * 3
    assert len(opened) == height
    assert [extent.level for _, extent in grouping.adding(deltas([1], [5])).new] == [0]
    late = grouping.adding(deltas(range(13), 5))
    assert {(block.extent.level, block.extent.start) for block in late.gone} == {(1, 4), (2, 0), (3, 0), (4, 0)}


def test_a_rewrite_is_dropped_if_the_grouping_has_changed(grouping):
    first, second = (grouping.adding(deltas([0], [period])) for period in (1, 2))
    assert [grouping.commit(first), grouping.commit(second)] == [True, False]


def tickets(count):
    for number in range(count):
        version = {"id": number, "team": f"t{number % 7}", "site": f"s{number // 20}"}
        yield version | {"at": f"2024-04-{number % 28 + 1:02}", "state": "open"}
        yield version | {"at": f"2024-05-{number % 23 + 1:02}", "state": "closed"}


@pytest.mark.parametrize("nested", ["true", "false"])
def test_limits_and_reports_do_not_depend_on_the_blocks(tmp_path_factory, monkeypatch, nested):
    def outcome():
        with Desk(tmp_path_factory.mktemp("desk"), DEFINITIONS.replace("NESTED", nested)) as desk:
            desk.collect(list(tickets(40)))
            with desk.reader.snapshot() as snapshot:
                reports = snapshot.connection.exec_driver_sql("SELECT * FROM reports").all()
                height = Levels(aggregates.contents(snapshot.connection, snapshot.builds["open"].id)).height
                return height, sorted(reports), sorted(limit_use(snapshot, None, "open").rows())

    small = outcome()
    monkeypatch.setattr(merging, "BLOCK_ROWS", 10_000)
    large = outcome()
    assert small[0] > 1 and large[0] == 0 and small[1:] == large[1:]


def test_nothing_is_left_of_what_was_retracted(tmp_path):
    with Desk(tmp_path, DEFINITIONS.replace("NESTED", "true")) as desk:
        version = {"id": "x", "at": "2024-04-02", "state": "open", "team": "secret", "site": "s0"}
        desk.collect([*tickets(30), version])
        desk.collect([version | {"at": "2024-04-02 01:00:00", "state": "closed"}])

        def held():
            with desk.reader.snapshot() as snapshot:
                blocks = aggregates.contents(snapshot.connection, snapshot.builds["open"].id)
                return "secret" in str([frame.rows() for frame in aggregates.read(snapshot.connection, blocks)])

        before = desk.rows("open", "2024-04-01", "2024-05-31", ["team"])
        assert held()
        compact.drop_cancelled(desk.store)
        assert not held() and desk.rows("open", "2024-04-01", "2024-05-31", ["team"]) == before


def test_the_delta_log_is_compacted_once_scoring_pauses(tmp_path, monkeypatch):
    monkeypatch.setattr(compact, "_ROWS_AT_REST", 2)
    with Desk(tmp_path, DEFINITIONS.replace("NESTED", "true")) as desk:
        Feed(desk).offer("ticket", [(0, at, None, orjson.dumps(one), desk.now) for at, one in enumerate(tickets(2))])
        steps = Steps(desk.store, desk.clock)
        assert steps.score() and not steps.compact()
        desk.now += MINUTE
        assert steps.compact()


def test_a_small_step_needs_no_second_look_and_no_compaction(tmp_path, monkeypatch):
    monkeypatch.setattr(compact, "_MANY_BLOCKS", 1)
    monkeypatch.setattr(compact, "_MANY_SMALL_BLOCKS", 2)
    with Desk(tmp_path, DEFINITIONS.replace("NESTED", "true")) as desk:
        feed, steps = Feed(desk), Steps(desk.store, desk.clock)
        for at, one in enumerate(tickets(1)):
            feed.offer("ticket", [(0, at, None, orjson.dumps(one), desk.now)])
            assert steps.score() and steps.scorer.is_live
            with monkeypatch.context() as patch:
                patch.setattr(score, "target_cursors", None)
                assert not steps.score()
            assert steps.compact() == bool(at)
