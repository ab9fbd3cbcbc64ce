import re
import uuid
from pathlib import Path

import psycopg
import pytest

from tests.publishing.conftest import DEFINITIONS

MANUAL = Path(__file__).parents[2] / "docs/reference/sql-views.md"


@pytest.fixture
def definitions():
    return "domains: {hierarchy: {east: all, west: all}}" + DEFINITIONS.replace("key: id,", "key: id, domain: region,")


@pytest.fixture(params=["sqlite", "postgresql"])
def store_url(request):
    return request.getfixturevalue("postgres_url") if request.param == "postgresql" else None


def select(desk, query):
    with desk.store.read() as connection:
        return [tuple(row) for row in connection.exec_driver_sql(query)]


def test_the_views_give_what_scores_does(desk, change, definitions):
    change("2", "2024-05-31 10:00:00", "closed", region="west")
    for domain, asked in (("", None), ("west", ("west",)), ("all", ("all",))):
        for name, view, by, columns in (
            ("mean", "indicator_scores", (), ""),
            ("mean", "breakdown_scores", ("team",), "element,"),
            ("open", "matrix_scores", ("site", "team"), "element, second_element,"),
        ):
            query = (
                f"SELECT period, {columns} value, status FROM {view} WHERE indicator = '{name}' AND domain = '{domain}'"
            )
            wanted = desk.rows(name, "2024-05-28", "2024-06-01", by, domain=asked)
            assert sorted(select(desk, query), key=repr) == sorted(wanted, key=repr)

    day = "indicator = 'open' AND domain = '' AND period = '2024-05-29'"
    labels = f"SELECT label, value, status FROM breakdown_scores WHERE {day}"
    assert {row[0] for row in select(desk, labels)} == {"Team A", "b", "x", "Unmatched"}
    assert select(desk, "SELECT count(*) FROM indicator_scores WHERE period_start >= '2024-05-31'") == [(2 * 3 * 4,)]
    change("5", "2024-06-01 10:00:00", team="nul\0", region="east")
    assert len(select(desk, "SELECT * FROM breakdown_scores WHERE element > 'nul' AND element < 'nuz'")) == 9
    desk.define("limits: {max_rows_per_source: 1}\n" + definitions)
    desk.collect()
    assert select(desk, labels) == [(None, None, "withheld")] * 2


def test_an_average_has_its_sum_and_count(desk, change, definitions):
    usual = "  usual: {source: open, aggregate: average, value: cost, breakdowns: [team, site], matrix: true}"
    desk.define(definitions + usual)
    change("4", "2024-05-30 11:00:00", team="c", cost=None, region="east")

    def of(view, name, columns="value, value_sum, value_count", more=""):
        day = "domain = '' AND period = '2024-05-30'"
        return select(desk, f"SELECT {columns} FROM {view} WHERE {day} AND indicator = '{name}' {more}")

    assert of("indicator_scores", "usual", "value_sum, value_count") == [(6.5, 3)]
    assert of("indicator_scores", "cost") == [(6.5, None, None)]
    by_team = of("breakdown_scores", "usual", more="AND breakdown = 'team' ORDER BY element")
    assert by_team == [(2.25, 4.5, 2), (2, 2, 1), (None, None, None)]
    assert of("matrix_scores", "usual", "sum(value_sum), sum(value_count)") == [(6.5, 3)]


@pytest.mark.parametrize("store_url", ["postgresql"], indirect=True)
def test_the_documented_role_sees_one_domain(desk, store_url):
    role = f"reader_{uuid.uuid4().hex[:8]}"
    [script] = [block for block in re.findall(r"```sql\n(.*?)```", MANUAL.read_text(), re.S) if "CREATE ROLE" in block]
    with psycopg.connect(store_url, autocommit=True) as connection:
        connection.execute(script.replace("emea_reader", role).replace("'emea'", "'east'"))
        connection.execute(f"SET SESSION AUTHORIZATION {role}")
        for view in ("indicator_scores", "breakdown_scores", "matrix_scores"):
            assert connection.execute(f"SELECT DISTINCT domain FROM {view}").fetchall() == [("east",)]
        for closed in ("public.indicator_scores", "reports", "reported_labels", "restatements"):
            with pytest.raises(psycopg.errors.InsufficientPrivilege):
                connection.execute(f"SELECT * FROM {closed}")
