"""One record makes a limited number of cells, however its lists come about."""

import polars as pl
import pytest

from scorestream.connectors.formats.values import fields
from scorestream.engine import deltas, in_force
from scorestream.engine.plan import PERIOD, ROWS
from scorestream.query.query import TooLarge
from scorestream.storage import dead_letters, state
from tests.engine.test_unknown_values import read
from tests.support.desk import Desk

DEFINITIONS = """
    tables:
      ticket:
        key: id
        updated_at: at
        fields: {tags: list, items: list}
        references: {user: {table: user, field: owner}}
      user: {key: id, updated_at: at, fields: {roles: list}}
    sources: {all: {table: ticket}}
    breakdowns: {tags: {value: tags}, items: {value: items}, roles: {value: user.roles}}
    indicators:
      n: {source: all, breakdowns: [tags, items, roles], matrix: [[tags, items]]}
      none: {source: all, breakdowns: [tags, items], matrix: true, where: id = '2'}
      kinds: {source: all, aggregate: count_distinct, value: items, breakdowns: [tags]}
"""
EXCESS = "lists make more than 10,000 cells for 1 record"


def ticket(number, day, tags, items):
    lists = {"tags": list(map(str, range(tags))), "items": list(map(str, range(items)))}
    return {"id": number, "at": f"2024-03-0{day}", "owner": "u", **lists}


@pytest.fixture
def desk(tmp_path):
    with Desk(tmp_path, DEFINITIONS, now="2024-03-05") as desk:
        desk.collect([{"id": "u", "at": "2024-03-01", "roles": list(map(str, range(60)))}], "user")
        desk.collect([ticket(1, 1, 1, 1), ticket(2, 1, 1, 1)])
        yield desk


def test_lists_that_multiply_past_the_limit_are_left_out_only_where_they_do(desk):
    desk.collect([ticket(1, 2, 200, 51)])
    desk.collect([ticket(1, 3, 100, 100), ticket(2, 4, 1, 1)])
    assert read(desk, "n") == [(2, None)]
    assert sorted(read(desk, "n", by=("tags",))) == [(1, None)] * 199 + [(2, None)]
    assert read(desk, "none", by=("tags", "items")) == [(1, None)]
    assert read(desk, "kinds") == [(51, None)]
    assert read(desk, "kinds", by=("tags",)) == [(1, EXCESS), (0, EXCESS)]
    for other in ("items", "roles"):  # one pair is stored, and the other is computed through a reference
        found = desk.rows("n", "2024-03-02", by=("tags", other))
        assert found[0] == ("2024-03-02", None, None, 1, "estimated") and {row[1] for row in found[1:]} == {"0"}
        assert read(desk, "n", by=(other,), elements=(("tags", "7"),)) == []
    assert read(desk, "n", elements=(("tags", "0"), ("items", "0"))) == [(1, EXCESS)]
    assert sorted(read(desk, "n", 3, by=("tags", "items"))) == [(1, None)] * 9_999 + [(2, None)]


def test_a_late_change_takes_back_all_that_the_excess_added(desk):
    desk.collect([ticket(1, 2, 5_000, 3)])
    desk.collect([ticket(1, 2, 1, 1) | {"at": "2024-03-02 12:00"}])
    assert read(desk, "n", by=("tags", "items")) == [(2, None)]


@pytest.mark.parametrize("checked", [True, False], ids=["on arrival", "stored without the check"])
def test_a_list_that_is_too_long_is_unknown(desk, monkeypatch, checked):
    if not checked:
        monkeypatch.setattr(fields, "MAX_CELLS", 10**9)
    desk.collect([ticket(1, 2, 10_001, 1), ticket(2, 4, 1, 1)])
    unknown = "'tags' is unknown for 1 record"
    assert read(desk, "n", by=("tags", "items")) == [(2, unknown)]
    assert read(desk, "n", 3, by=("tags", "roles")) == [(2, unknown)] * 60
    assert read(desk, "n", by=("items",)) == [(2, None)]
    column = dead_letters.dead_letters.c.reason
    with desk.store.read() as connection:
        reasons = connection.scalars(dead_letters.dead_letters.select().with_only_columns(column)).all()
    assert reasons == ["tags has 10,001 items, and a list holds at most 10,000"] * checked


def test_records_that_refer_to_a_long_list_are_scored_a_few_at_a_time(desk, monkeypatch):
    sizes = []

    def counting(spans, *others, meet=in_force._meet):
        sizes.append(len(spans))
        return meet(spans, *others)

    monkeypatch.setattr(state, "_ITEMS_AT_ONCE", 600)
    monkeypatch.setattr(in_force, "_meet", counting)
    desk.collect([ticket(number, 2, 1, 1) for number in range(3, 31)])
    assert read(desk, "n", by=("roles",)) == read(desk, "n", by=("roles", "tags")) == [(30, None)] * 60
    assert 0 < max(sizes) < 10


def test_many_cells_are_rolled_up_in_parts(monkeypatch):
    lists = [["a", "b"], ["a", "b"], ["b", "c"], None, ["c"]]
    log = pl.DataFrame({"x": lists, "y": lists, PERIOD: 1, ROWS: [1, 1, 1, 1, -1]})
    whole = deltas.roll_up(log, ("x", "y"), [ROWS]).sort("x", "y")
    monkeypatch.setattr(deltas, "_CELLS_AT_ONCE", 3)
    assert deltas.roll_up(log, ("x", "y"), [ROWS]).sort("x", "y").equals(whole) and whole[ROWS].sum() == 12


def test_a_hierarchy_of_any_depth_is_followed_or_refused(tmp_path):
    definitions = """
        tables: {part: {key: id, updated_at: at}}
        sources: {all: {table: part}}
        breakdowns: {part: {value: id, elements_from: {table: part, parent: above}}}
        indicators: {n: {source: all, breakdowns: [part]}}
    """
    with Desk(tmp_path, definitions, now="2024-03-03") as desk:
        desk.collect([{"id": number, "at": "2024-03-02", "above": number - 1} for number in range(1, 1_601)])
        assert desk.values("n", "2024-03-02", elements=(("part", "601"),), children=True) == [1_000]
        with pytest.raises(TooLarge, match="too deep"):
            desk.values("n", "2024-03-02", by=("part",), children=True)
