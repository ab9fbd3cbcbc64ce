import pytest

from scorestream.query.parsing import parse_query
from scorestream.query.rows import rows
from scorestream.query.selection import ForeignDomain

DEFINITIONS = """
tables:
  t: {key: id, updated_at: at, domain: site, fields: {x: integer, tags: list}}
  group: {key: id, updated_at: at, fields: {active: boolean}}
domains: {hierarchy: {berlin: emea, paris: emea, emea: top}, aggregate: everywhere}
sources: {all: {table: t}, groups: {table: group}}
breakdowns:
  g: {value: g, elements_from: {table: group, label: name, parent: parent, where: active}}
  tag: {value: tags, parents: {a: p, b: p}}
  tag_group: {value: tags, elements_from: {table: group, parent: parent, where: active}}
indicators:
  n: {source: all, breakdowns: [g, tag, tag_group]}
  median: {source: all, aggregate: median, value: x, breakdowns: [g, tag]}
  mean: {source: all, aggregate: average, value: x, breakdowns: [g, tag]}
  kinds: {source: all, aggregate: count_distinct, value: x, breakdowns: [g, tag]}
  share: {formula: "[[n]] / {{n}}"}
  groups: {source: groups}
"""
RECORDS = [
    {"id": 1, "at": "2024-01-01", "site": "berlin", "g": "a", "x": 1, "tags": ["a", "b"]},
    {"id": 2, "at": "2024-01-01", "site": "paris", "g": "a", "x": 1, "tags": ["a", "stray"]},
    {"id": 3, "at": "2024-01-01", "site": "emea", "g": "b", "x": 1, "tags": ["b", "p"]},
    {"id": 4, "at": "2024-01-01", "site": "lima", "g": "p", "x": 9, "tags": ["stray", "old"]},
    {"id": 5, "at": "2024-01-01", "site": None, "g": "old", "x": 5, "tags": []},
    {"id": 6, "at": "2024-01-01", "site": "lima", "g": "stray", "x": 7, "tags": ["p"]},
]
GROUPS = """
id,at,name,parent,active
p,2023-01-01,IT,,true
a,2023-01-01,Desk,p,true
b,2023-01-01,Network,p,true
old,2023-01-01,Old,p,false
"""
DAY = "2024-01-01"


def filled(desk):
    desk.collect(GROUPS, "group")
    return desk


@pytest.fixture(scope="module")
def desk(shared_desk_of):
    return filled(shared_desk_of(DEFINITIONS, RECORDS))


def cells(desk, indicator, by=None, **words):
    with desk.reader.snapshot() as snapshot:
        found = rows(snapshot, parse_query(snapshot, indicator, by=[by] if by else [], first=DAY, last=DAY, **words))
    return {row.elements[0].label: row.value for row in found} if by else found[0].value


def test_a_table_gives_labels_and_allowed_elements(desk):
    assert cells(desk, "n", "g") == {"Desk": 2, "Network": 1, "IT": 1, "Unmatched": 2}
    assert [cells(desk, "n", elements=[f"g={word}"]) for word in ("Desk", "a", "", "Unmatched")] == [2, 2, 2, 2]
    assert desk.csv("mean", "--by", "g", "--from", DAY, "--to", DAY)[::3] == [f"{DAY},Desk,1,final", f"{DAY},,6,final"]
    assert "has no element 'Old'" in desk.refusal("scores", "n", "--element", "g=Old")


@pytest.mark.parametrize(("indicator", "value"), [("n", 4), ("median", 1), ("mean", 3), ("kinds", 2), ("share", 4 / 6)])
def test_a_parent_aggregates_its_childrens_records_afresh(desk, indicator, value):
    assert cells(desk, indicator, "g", children=True)["IT"] == value
    assert cells(desk, indicator, elements=["g=IT"], children=True) == value


def test_a_record_counts_once_however_many_of_its_list_are_chosen(desk):
    assert cells(desk, "n", "tag", children=True) == {"a": 2, "b": 2, "p": 4, "old": 1, "stray": 2, "Unmatched": 1}
    assert cells(desk, "n", elements=["tag=a", "tag=b"]) == 3
    assert cells(desk, "mean", elements=["tag=p"], children=True) == 2.5
    assert cells(desk, "n", "tag", elements=["tag=p"], children=True) == {"a": 2, "b": 2, "p": 4}
    assert cells(desk, "n", "g", elements=["tag=a", "tag=b"]) == {"Desk": 2, "Network": 1}


def test_a_list_is_unmatched_only_if_none_of_it_is_allowed(desk):
    assert cells(desk, "n", "tag_group") == {"a": 2, "b": 2, "p": 2, "Unmatched": 2}


def test_a_rename_does_not_split_a_series_and_a_circle_of_parents_ends(desk_of):
    desk = filled(desk_of(DEFINITIONS, RECORDS))
    assert cells(desk, "n", "g")["Desk"] == 2
    desk.collect("id,at,name,parent,active\na,2024-03-01,Help,p,true\np,2024-03-01,IT,a,true", "group")
    assert cells(desk, "n", "g", children=True) == {"Help": 4, "IT": 4, "Network": 1, "Unmatched": 2}


@pytest.mark.parametrize(
    ("domain", "count"),
    [([], 6), (["everywhere"], 6), (["berlin"], 1), (["top"], 3), (["emea", "berlin", "lima"], 5), (["oslo"], 0)],
)
def test_a_domain_includes_those_below_it(desk, domain, count):
    assert cells(desk, "n", domain=domain) == count


def test_a_formulas_total_stays_within_the_domain(desk):
    assert cells(desk, "share", "g", domain=["emea"]) == {"Desk": 2 / 3, "Network": 1 / 3}


def test_a_limited_reader_gets_only_their_domains(desk):
    assert cells(desk, "n", allowed_domains=["emea"]) == 3
    assert cells(desk, "n", allowed_domains=["emea"], domain=["paris"]) == 1
    assert cells(desk, "n", allowed_domains=[]) == 0
    for indicator, domain in (("n", ["lima"]), ("n", ["top"]), ("n", ["everywhere"]), ("groups", [])):
        with pytest.raises(ForeignDomain):
            cells(desk, indicator, allowed_domains=["emea"], domain=domain)
    assert "cannot be read by domain" in desk.refusal("scores", "groups", "--domain", "emea")
