"""Rollups, where the oracle's worlds do not go."""

import shutil
from random import Random

import numpy as np
import polars as pl
import pytest

from scorestream.clock import HOUR
from scorestream.engine.rollups import _Steps
from scorestream.engine.spans import FIRST, STOP
from scorestream.engine.versions import RECORD
from scorestream.features.cleaner import foreground
from scorestream.features.cleaner.forgetting import forget
from scorestream.features.controls.evidence import evidence_of
from scorestream.features.controls.planning import begin_run
from scorestream.features.controls.queues import work_through
from scorestream.query.notes import notes
from tests.support.definitions import problem_in
from tests.support.desk import Desk, instant
from tests.support.web import client_of

SHOP = """
tables:
  purchase:
    key: [shop, id]
    updated_at: at
    rollups:
      total: {table: line, field: [shop, order_id], aggregate: sum, value: price}
      wait: {table: line, field: [shop, order_id], aggregate: average, value: took}
  line: {key: n, updated_at: at, fields: {price: decimal, took: duration}}
sources:
  all: {table: purchase}
indicators:
  sales: {source: all, where: total > 0, aggregate: sum, value: total}
  wait: {source: all, aggregate: max, value: wait}
  priced: {source: all, where: total IS NOT NULL}
controls:
  templates:
    large: {table: purchase, where: "total > 1 AND hours_while(shop = 'a') > 1", at_target: fail}
  items:
    shop: {templates: [large]}
"""
ORDERS = "shop,id,at\na,1,2024-03-01\nb,1,2024-03-01\n"
LINES = f"""
n,at,shop,order_id,price,took
1,2024-03-01,a,1,0.1,60
2,2024-03-02,a,1,1.2,121
3,2024-03-03,b,1,{"9" * 28},
4,2024-03-03,b,1,{"9" * 28},
"""
UNDATED = """
tables:
  purchase: {key: id, updated_at: at, rollups: {lines: {table: line, field: order_id}}}
  line: {key: n, archive: false}
sources:
  all: {table: purchase}
indicators:
  lines: {source: all, aggregate: sum, value: lines}
  filled: {source: all, where: lines > 0}
"""


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    with Desk(tmp_path_factory.mktemp("shop"), SHOP, now="2024-03-05") as desk:
        desk.collect(ORDERS)
        assert desk.rows("priced", "2024-03-01") == [("2024-03-01", 2, "live")]  # no lines have been read
        desk.collect(LINES, "line")
        yield desk


def test_keys_of_several_fields_exact_sums_and_durations(shop):
    assert shop.rows("sales", "2024-03-01", "2024-03-02") == [
        ("2024-03-01", 0.1, "final"),
        ("2024-03-02", 1.3, "final"),
    ]
    assert shop.values("wait", "2024-03-01", "2024-03-02") == [60, 90.5]


def test_a_sum_that_does_not_fit_is_empty(shop):
    assert shop.values("priced", "2024-03-02", "2024-03-03") == [2, 1]


def test_the_api_explains_a_move_with_the_rollup(shop):
    with client_of(shop) as client:
        answer = client.get("/api/indicators/sales/records", params={"period": "2024-03-02", "compare": "2024-03-01"})
    assert '"total":"1.3"' in answer.text and '"value_before":0.1' in answer.text


def test_a_control_sees_rollups_and_history_as_of_its_run(shop):
    begun = begin_run(shop.reader, "demand", queued=False)
    work_through(shop.reader, begun.run.id, begun)
    assert evidence_of(shop.reader, "shop", "large", verify=True)["records"] == [
        {"shop": "a", "id": "1", "total": "1.3", "hours_while(shop = 'a')": 96}
    ]


def test_an_undated_child_is_new_unless_it_came_with_the_first_load(tmp_path):
    def load(day, *lines):
        desk.now = instant(f"2024-03-0{day}T12:00")
        desk.collect([{"n": n, "order_id": "1"} for n in lines], "line")

    with Desk(tmp_path, UNDATED, now="2024-03-02") as desk:
        desk.collect("id,at\n1,2024-03-01\n")
        load(3, "a")
        load(5, "a", "b")
        desk.collect("id,at\n2,2024-03-05\n")
        assert desk.values("lines", "2024-03-01", "2024-03-05") == [1, 1, 1, 1, 2]
        assert [status for *_, status in desk.rows("filled", "2024-03-02", "2024-03-03")] == ["estimated", "final"]
        forget(desk.store, desk.clock, "line", ["a"])
        foreground.restate(desk.store, desk.clock)
        assert desk.values("lines", "2024-03-01", "2024-03-05") == [1, 1, 1, 1, 1]  # b's load is now the first


def test_the_first_load_of_children_is_found_again_after_a_restore(tmp_path):
    def load(day, *lines):
        desk.now = instant(f"2024-03-0{day}T12:00")
        desk.collect([{"n": n, "order_id": "1"} for n in lines], "line")
        with desk.reader.snapshot() as snapshot:
            [versions] = snapshot.current_versions(snapshot.generation.plan("all").projection)
        return [at for children in versions.referred.values() for at in children.earliest_undated.values()]

    with Desk(tmp_path, UNDATED, now="2024-03-02") as desk:
        desk.collect("id,at\n1,2024-03-01\n")
        desk.store.empty_log()
        shutil.copy(desk.store.place, tmp_path / "backup")
        [lost] = load(3, "a")
        desk.store.close()
        shutil.copy(tmp_path / "backup", desk.store.place)
        assert load(5, "a") == [lost + 48 * HOUR]


def test_a_partial_update_may_change_one_field_of_a_reference(tmp_path):
    definitions = """
    tables:
      purchase: {key: [shop, id], updated_at: at}
      line:
        {key: n, updated_at: at, partial_updates: true, references: {of: {table: purchase, field: [shop, order_id]}}}
    sources: {rush: {table: line, where: of.rush = 'y'}}
    indicators: {rush: {source: rush}}
    """
    with Desk(tmp_path, definitions) as desk:
        desk.collect("shop,id,at,rush\na,1,2024-03-01,n\na,2,2024-03-01,y\n")
        desk.collect([{"n": 1, "at": "2024-03-01", "shop": "a", "order_id": "1"}], "line")
        desk.collect([{"n": 1, "at": "2024-03-02", "order_id": "2"}], "line")
        desk.collect("shop,id,at,rush\na,2,2024-03-03,n\n")
        assert desk.values("rush", "2024-03-01", "2024-03-03") == [0, 1, 0]


def test_children_whose_parent_cannot_be_told_are_not_passed_over_in_silence(tmp_path):
    with Desk(tmp_path, UNDATED.replace("order_id", "other")) as desk:
        desk.collect("id,at\n1,2024-03-01\n")
        desk.collect([{"n": "a", "order_id": "1", "other": {"not": "text"}}, {"n": "b", "order_id": "1"}], "line")
        with desk.reader.snapshot() as snapshot:
            assert "'other' that cannot be read, so a rollup may miss" in " ".join(notes(snapshot, "lines"))
        desk.define(UNDATED)
        desk.collect()
        assert desk.rows("lines", "2024-03-01") == [("2024-03-01", 1, "estimated")]


def test_a_breakdown_that_no_indicator_lists_reads_and_awaits_the_children(tmp_path):
    unlisted = (
        UNDATED.partition("indicators:")[0] + "breakdowns: {size: {value: lines}}\nindicators: {n: {source: all}}"
    )
    with Desk(tmp_path, unlisted) as desk:
        desk.collect("id,at\n1,2024-03-01\n")
        assert desk.rows("n", "2024-03-01", by=["size"]) == [("2024-03-01", "0", 1, "live")]
        desk.collect("n,order_id\na,1\n", "line")
        assert desk.rows("n", "2024-03-01", by=["size"]) == [("2024-03-01", "1", 1, "final")]


def test_the_greatest_of_long_overlapping_spans():
    random = Random(1)
    rows = [(random.randrange(3), first := random.randrange(200), first + random.randint(1, 150)) for _ in range(300)]
    steps, ranks = _Steps(pl.DataFrame(rows, [RECORD, FIRST, STOP], orient="row")), random.sample(range(1, 301), 300)
    assert steps.greatest(np.array(ranks)).tolist() == [
        max((rank for rank, (own, a, b) in zip(ranks, rows, strict=True) if own == record and a <= at < b), default=0)
        for record, at in steps.frame.rows()
    ]


@pytest.mark.parametrize(
    ("rollup", "source", "problem"),
    [
        ("table: lin, field: o", "", "r.table: unknown table 'lin'; did you mean 'line'?"),
        ("table: line, field: [o, p]", "", "must name as many fields as the key of 'purchase'"),
        ("table: line, field: o, aggregate: median, value: n", "", "but no median"),
        ("table: line, field: o, aggregate: sum", "", "r.value: is missing"),
        ("table: line, field: o, aggregate: sum, value: price", "", "declare `price: decimal`"),
        ("table: line, field: o, where: due < as_of", "", "write period_end in place of as_of"),
        ("table: line, field: o, where: \"due < period_end - INTERVAL '1 day'\"", "", "must stand alone"),
        ("table: line, field: o, where: \"script('s') = 'x'\"", "", "script() cannot be called here"),
        ("table: line, field: o, where: owner.r > 1", "", "a rollup cannot read itself: r -> r"),
        ("table: line, field: o", "changes_of: r", "not a rollup"),
        ("table: line, field: o", "where: times_changed(r) > 1", "cannot read the rollup 'r'"),
    ],
)
def test_what_cannot_be_honoured_is_refused_once(rollup, source, problem):
    assert problem in problem_in(f"""
    tables:
      purchase: {{key: id, rollups: {{r: {{{rollup}}}}}}}
      line: {{key: n, fields: {{due: datetime}}, references: {{owner: {{table: purchase, field: o}}}}}}
    sources:
      all: {{table: purchase, {source or "where: r > 0"}}}
    """)
