import random
import statistics
from datetime import datetime, timedelta

import pytest

from scorestream.errors import UsageError
from scorestream.query.parsing import one_period, parse_period_query
from scorestream.query.records.lists import RecordPage, comparisons, record_lists
from scorestream.query.records.words import words as counted_words
from tests.support.desk import Desk

AGGREGATES = {
    "count": len,
    "sum": sum,
    "average": statistics.mean,
    "min": min,
    "max": max,
    "median": statistics.median,
    "p90": lambda values: statistics.quantiles(values, n=10, method="inclusive")[-1] if values[1:] else values[0],
    "count_distinct": lambda values: len(set(values)),
}
SOURCES = ("open", "restated", "moves")
BUSY = """
timezone: Europe/Berlin
domains: {hierarchy: {north: top, south: top}}
tables:
  ticket:
    key: id
    updated_at: at
    created_at: opened
    envelope: debezium
    domain: site
    fields: {cost: decimal, tags: list}
    references: {owner: {table: user, field: owner_id}}
  user: {key: id, updated_at: at}
sources:
  open: {table: ticket, where: state <> 'closed'}
  restated: {table: ticket, history: restated, where: opened < period_end}
  moves: {table: ticket, changes_of: state}
breakdowns:
  tag: {value: tags}
  team: {value: owner.team}
  age: {value: "days_between(opened, period_end)", buckets: {young: [0, 3], old: [3, null]}}
indicators:
  age: {source: open, aggregate: sum, value: "hours_between(opened, as_of)", breakdowns: [tag, team, age]}
""" + "".join(
    f"  {source}_{name}: {{source: {source}, aggregate: {name}, value: cost, "
    "where: id <> '3', breakdowns: [tag, team, age]}\n"
    for source in SOURCES
    for name in AGGREGATES
)

SMALL = """
limits: {max_snapshot_records: 3}
tables: {ticket: {key: id, updated_at: at, archive: false, fields: {value: integer}}}
sources:
  open: {table: ticket, where: state = 'open'}
  moves: {table: ticket, changes_of: state}
  few: {table: ticket, max_rows_per_source: 3}
breakdowns: {team: {value: team}}
indicators:
  open: {source: open, breakdowns: [team]}
  worth: {source: open, aggregate: sum, value: value, breakdowns: [team]}
  moves: {source: moves}
  few: {source: few}
  secret: {source: open, collect_records: false}
  share: {formula: "[[open]] / {{open}}"}
  growth: {formula: "[[share]] + [[worth]] - previous([[worth]]) + {{secret}}"}
  hidden: {formula: "[[open]]", collect_records: false}
"""
TICKETS = """
id,at,state,team,value
1,2024-05-01 09:00,open,a,10
2,2024-05-01 10:00,open,b,20
10,2024-05-01 11:00,open,a,
1,2024-05-02 09:00,closed,a,10
2,2024-05-02 09:00,open,a,25
4,2024-05-02 12:00,open,,40
5,2024-05-03 12:00,open,=1+1,50
"""


def listed(desk, indicator, period, page=None, compare=None, **words):
    with desk.reader.snapshot() as snapshot:
        query = parse_period_query(snapshot, indicator, period, **words)
        if compare:
            return comparisons(snapshot, query, one_period(snapshot, indicator, compare), page or RecordPage())
        return record_lists(snapshot, query, page or RecordPage())


@pytest.fixture(scope="module")
def busy(tmp_path_factory):
    draw, start = random.Random(7), datetime(2024, 5, 1)

    def change():
        key, at = draw.randrange(60), start + timedelta(hours=draw.randrange(0, 200, 5))
        row = {
            "id": str(key),
            "at": str(at),
            "opened": str(start + timedelta(hours=key - 24)),
            "state": draw.choice(["new", "new", "held", "closed"]),
            "cost": draw.choice([None, "0.1", "0.2", "7", str(draw.randrange(-50, 500) / 4)]),
            "tags": draw.sample(["x", "y", "z"], draw.randrange(3)),
            "site": draw.choice(["north", "south", "elsewhere"]),
            "owner_id": draw.choice("abc"),
        }
        deleted = draw.random() < 0.05
        source = {"ts_ms": int((at - datetime(1970, 1, 1)).total_seconds() * 1000)}
        return {"op": "d" if deleted else "u", "before" if deleted else "after": row, "source": source}

    with Desk(tmp_path_factory.mktemp("busy"), BUSY, now="2024-05-09 12:00") as desk:
        desk.collect("id,at,team\na,2024-01-01,red\nb,2024-01-01,blue\nb,2024-05-05,red\n", "user")
        desk.collect([change() for _ in range(300)])
        yield desk


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    with Desk(tmp_path_factory.mktemp("small"), SMALL) as desk:
        desk.collect(TICKETS)
        yield desk


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("aggregate", AGGREGATES)
def test_records_account_for_the_score(busy, source, aggregate):
    for period, words in (
        ("2024-05-02", {}),
        ("2024-05-03", {"elements": ["tag="]}),
        ("2024-05-04", {"elements": ["tag=x", "tag=y"], "domain": ["top"]}),
        ("2024-05-06", {"elements": ["team=red", "age=old"]}),
    ):
        (found,) = listed(busy, f"{source}_{aggregate}", period, **words)
        assert len(found.rows) == found.count > 0
        assert found.score.value == pytest.approx(AGGREGATES[aggregate](found.rows["value"].drop_nulls().to_list()))


@pytest.mark.parametrize("period", ["2024-05-04", "today"])
def test_an_age_is_that_of_the_period(busy, period):
    (found,) = listed(busy, "age", period)
    assert found.score.value == pytest.approx(found.rows["value"].sum())
    assert found.count > 20


@pytest.mark.parametrize("source", SOURCES)
def test_thinning_changes_no_list(busy, source, monkeypatch):
    def every():
        days = ("2024-04-30", "2024-05-01", "2024-05-05", "2024-05-09")
        return [listed(busy, f"{source}_count", day)[0].rows.rows() for day in days]

    thin = every()
    monkeypatch.setattr("scorestream.query.snapshot.thinned", lambda plan, window, versions: versions)
    assert thin == every()


@pytest.mark.parametrize("source", SOURCES)
def test_movements_account_for_the_change(busy, source):
    (found,) = listed(busy, f"{source}_sum", "2024-05-06", compare="2024-05-02", elements=["team=red"])
    assert found.rows["value_before"].sum() == pytest.approx(found.before.value)
    assert found.rows["value"].sum() == pytest.approx(found.after.value)
    assert (found.counts["shared"] == 0) == (source == "moves")
    assert set(found.rows["owner.team"]) == {"red"}


def test_fields_are_as_they_were(small):
    assert listed(small, "worth", "2024-05-01")[0].rows.select("id", "team", "at", "record.value", "value").rows() == [
        ("1", "a", "2024-05-01T09:00:00+00:00", 10, 10),
        ("2", "b", "2024-05-01T10:00:00+00:00", 20, 20),
        ("10", "a", "2024-05-01T11:00:00+00:00", None, None),
    ]
    assert listed(small, "moves", "2024-05-02")[0].rows.select("id", "previous(state)", "state").rows() == [
        ("1", "open", "closed"),
        ("4", None, "open"),
    ]
    assert listed(small, "open", "2020-01-01")[0].count == 0


@pytest.mark.parametrize(
    ("elements", "period", "count", "cut"),
    [(["team=a"], "2024-05-02", 2, False), ([], "2024-05-02", 3, False), ([], "2024-05-03", 4, True)],
)
def test_the_list_is_cut_past_the_limit(small, elements, period, count, cut):
    (found,) = listed(small, "open", period, elements=elements)
    assert (found.score.value, found.count, found.cut, len(found.rows)) == (count, count, cut, min(count, 3))


def test_pages_end_at_the_cut(small):
    pages = [
        listed(small, "open", "2024-05-03", RecordPage(offset, 2))[0].rows["id"].to_list() for offset in (0, 2, 10**30)
    ]
    assert pages == [["2", "4"], ["5"], []]
    assert listed(small, "open", "2024-05-03", RecordPage(fields=["team"]))[0].rows.columns == ["id", "team", "value"]
    with pytest.raises(UsageError, match="did you mean 'team'"):
        listed(small, "open", "2024-05-03", RecordPage(fields=["teams"]))


@pytest.mark.parametrize("periods", [("2024-05-02", "2024-05-01"), ("2024-05-01", "2024-05-02")])
def test_moved_in_means_in_the_later_period_only(small, periods):
    (found,) = listed(small, "worth", periods[0], compare=periods[1])
    assert found.rows.select("movement", "id", "state", "value_before", "value").rows() == [
        ("moved_in", "4", "open", None, 40),
        ("moved_out", "1", "open", 10, None),
        ("shared", "2", "open", 20, 25),
        ("shared", "10", "open", None, None),
    ]


def test_a_formula_lists_its_components(small):
    lists = listed(small, "growth", "2024-05-02", elements=["team=a"])
    assert [(one.query.indicator, one.score.name, one.count, bool(one.refusal)) for one in lists] == [
        ("open", "2024-05-02", 2, False),
        ("open", "2024-05-02", 3, False),
        ("worth", "2024-05-02", 2, False),
        ("worth", "2024-05-01", 2, False),
        ("secret", "2024-05-02", 0, True),
    ]


@pytest.mark.parametrize(
    ("arguments", "code", "expected"),
    [
        ("secret --period 2024-05-01", 1, "collect_records: false"),
        ("hidden --period 2024-05-01", 1, "collect_records: false"),
        ("few --period 2024-05-02", 1, "max_rows_per_source"),
        ("few --period 2024-05-01 --compare 2024-05-02", 1, "2024-05-02 is withheld"),
        ("open --period 2024-05", 2, "covers 31 periods"),
        ("opne --period 2024-05-01", 2, "did you mean 'open'"),
    ],
)
def test_no_list_is_not_an_empty_list(small, cli, arguments, code, expected):
    result = cli("records", *arguments.split(), env=small.env)
    assert (result.code, result.stdout) == (code, "")
    assert expected in result.stderr


def test_the_command(small, cli):
    result = cli("records", "open", "--period", "2024-05-03", "--field", "team", "--format", "csv", env=small.env)
    assert result.stdout == "id,team,value\n2,a,1\n4,,1\n5,'=1+1,1\n"
    assert "from 4 records; the list is cut at 3" in result.stderr
    result = cli("records", "share", "--period", "2024-05-02", "--compare", "2024-05-01", env=small.env)
    assert result.stdout.split()[:4] == ["indicator", "period", "movement", "id"]
    assert "1 moved in, 1 moved out, 2 shared" in result.stderr


def test_a_field_that_was_not_kept_is_named(tmp_path):
    with Desk(tmp_path, SMALL) as desk:
        desk.collect(TICKETS)
        desk.define(SMALL.replace("key: id,", "key: id, keep: [note],"))
        desk.collect()
        (found,) = listed(desk, "open", "2024-05-01")
        assert (found.count, found.unknown) == (3, ("note",))


def test_a_large_source_without_any_condition_is_listed(tmp_path):
    definitions = """
        tables: {t: {key: id, updated_at: at, keep: text}}
        sources: {all: {table: t, text_index: {fields: text}}}
        indicators: {n: {source: all}}
    """
    lines = (f"{number // 2},2024-05-01 1{number % 2}:00:00,text {number}" for number in range(200_000))
    with Desk(tmp_path, definitions) as desk:
        desk.collect("id,at,text\n" + "\n".join(lines))
        (found,) = listed(desk, "n", "2024-05-02")
        with desk.reader.snapshot() as snapshot:
            commonest = counted_words(snapshot, found.query).terms[0]
    assert (found.count, commonest.text, commonest.records) == (100_000, "text", 100_000)
