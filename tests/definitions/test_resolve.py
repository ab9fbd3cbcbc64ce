import gc
from datetime import timedelta
from decimal import Decimal
from graphlib import TopologicalSorter

import grimp
import polars as pl
import pytest

from scorestream.model.definitions import model, resolve
from scorestream.model.definitions.load import loads
from scorestream.model.expressions.evaluate import to_polars
from scorestream.model.expressions.tree import DTYPES, TRUE, Field, fields
from tests.support.definitions import with_tickets


def evaluate(node, **columns):
    frame = pl.DataFrame(columns, schema={field.name: DTYPES[field.type] for field in fields(node)})
    return frame.select(to_polars(node)).to_series().to_list()


@pytest.mark.parametrize(
    ("breakdown", "columns", "elements"),
    [
        (
            "value: n, buckets: {low: [null, 1], mid: [1, 2.5], high: [6, null]}",
            {"n": [-9, 1, 2, 3, 6, None]},
            ["low", "mid", "mid", None, "high", None],
        ),
        ("value: amount, buckets: {a: [0.1, 0.3]}", {"amount": [Decimal("0.1"), Decimal("0.3")]}, ["a", None]),
        ("value: n, buckets: {any: [null, null]}", {"n": [0, None]}, ["any", None]),
        ("value: met, buckets: {no: [0, 1], yes: [1, null]}", {"met": [False, True, None]}, ["no", "yes", None]),
        ("value: took, buckets: {quick: [0, 60]}", {"took": [timedelta(0, 59), timedelta(0, 60)]}, ["quick", None]),
        ("value: team, elements: [a, b]", {"team": ["a", "A", "c", None]}, ["a", None, None, None]),
        ("value: n, elements: [1, 2]", {"n": [1, 3]}, [1, None]),
        ("value: tags, elements: [a, b]", {"tags": [["b", "c", "a"], ["c"]]}, [["b", "a"], []]),
    ],
)
def test_elements(breakdown, columns, elements):
    d = loads(with_tickets(f"breakdowns: {{b: {{{breakdown}}}}}"))
    assert evaluate(resolve.breakdown_element(d, "b", "all"), **columns) == elements


def test_where_and_query_must_both_hold():
    d = loads(with_tickets("indicators: {a: {source: all, where: n > 1, query: team=x}, b: {source: all}}"))
    condition = resolve.indicator_condition(d, "a")
    assert evaluate(condition, n=[2, 2, 1], team=["X", "y", "x"]) == [True, False, False]
    assert resolve.indicator_condition(d, "b") == resolve.source_condition(d, "all") == TRUE


def test_values():
    d = loads(
        with_tickets("""
        indicators:
          count: {source: all, aggregate: count, value: n}
          teams: {source: all, aggregate: count_distinct, value: team}
          share: {source: all, aggregate: average, value: met}
          seconds: {source: all, aggregate: sum, value: took}
        """)
    )
    assert resolve.indicator_value(d, "count") is None
    assert resolve.indicator_value(d, "teams") == Field("team", "text")
    assert evaluate(resolve.indicator_value(d, "share"), met=[True, False, None]) == [1, 0, None]
    assert evaluate(resolve.indicator_value(d, "seconds"), took=[timedelta(minutes=2)]) == [120]


@pytest.mark.parametrize(
    ("matrix", "pairs"),
    [
        ("", []),
        ("matrix: true", [("b", "c"), ("a", "c"), ("a", "b")]),
        ("matrix: true, exclude_pairs: [[c, a]]", [("b", "c"), ("a", "b")]),
        ("matrix: [[c, a], [a, c]]", [("a", "c")]),
    ],
)
def test_cuts(matrix, pairs):
    d = loads(
        with_tickets(f"""
        breakdowns: {{a: {{value: a}}, b: {{value: b}}, c: {{value: c}}}}
        indicators: {{x: {{source: all, breakdowns: [c, b, a], {matrix}}}}}
        """)
    )
    assert resolve.precomputed_groupings(d, "x") == [(), ("c",), ("b",), ("a",), *pairs]


def test_columns_follow_references_labels_and_changes():
    d = loads("""
    tables:
      ticket:
        key: id
        updated_at: at
        sequence: revision
        domain: tenant
        fields: {spare: integer, private: text}
        keep: [later]
        exclude: [private]
        references: {caller: {table: user, field: caller}, unread: {table: user, field: unread_id}}
      user: {key: uid, references: {unit: {table: unit, field: unit_id}}}
      unit: {key: code, fields: {size: integer}}
    sources:
      moves:
        table: ticket
        changes_of: state
        where: caller.unit.size > 1 AND previous(owner) = geo.city AND changed_at < period_end
        text_index: {fields: summary}
    breakdowns:
      unit: {value: unit, elements_from: {table: unit, label: name, parent: above, query: active=yes}}
      unused: {value: colour}
    indicators:
      moves: {source: moves, breakdowns: [unit]}
    """)
    assert Field("size", "integer", ("caller", "unit")) in fields(resolve.source_condition(d, "moves"))
    texts = dict.fromkeys(["id", "tenant", "caller", "state", "owner", "geo.city", "summary", "unit"], "text")
    used = texts | {"at": "datetime", "revision": "integer"}
    assert resolve.used_columns(d, "ticket") == used
    spare = {"spare": "integer", "later": "text", "unread_id": "text", "colour": "text"}
    assert resolve.kept_columns(d, "ticket") == used | spare
    assert set(resolve.used_columns(d, "user")) == {"uid", "unit_id"}
    assert set(resolve.used_columns(d, "unit")) == {"code", "size", "name", "above", "active"}
    assert evaluate(resolve.element_condition(d, "unit"), active=["yes", "no"]) == [True, False]


def test_parsing_is_remembered_for_one_set_of_definitions_only():
    d = loads(with_tickets("indicators: {a: {source: all, where: updated > '2026-01-01'}}"))
    assert resolve.indicator_condition(d, "a") is resolve.indicator_condition(d, "a")
    moved = d.model_copy(update={"timezone": "Asia/Tokyo"})
    assert resolve.indicator_condition(moved, "a") != resolve.indicator_condition(d, "a")
    identity = id(moved)
    del moved
    gc.collect()
    assert identity not in model._memos


def test_no_import_goes_in_a_circle_even_for_type_checking():
    graph = grimp.build_graph("scorestream", cache_dir=None)
    modules = graph.find_descendants("scorestream.model.definitions") | graph.find_descendants(
        "scorestream.model.expressions"
    )
    imports = {module: graph.find_modules_directly_imported_by(module) for module in modules}
    assert modules <= set(TopologicalSorter(imports).static_order())  # raises CycleError, which names the modules
