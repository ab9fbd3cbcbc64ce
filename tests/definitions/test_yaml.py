from datetime import time

import pytest

from scorestream.model.definitions.load import DefinitionsError, load, loads
from tests.support.definitions import problem_in, with_tickets


def test_scalars_mean_what_they_look_like():
    d = loads(
        with_tickets("""
        day_starts_at: 07:00
        shifts: {plant: {1: 6:00, 2: 14:00, no: 22:30}}
        breakdowns:
          on: {value: n, buckets: {01: [null, 0.1], 1.10: [0.1, ~]}}
          country: {value: country, elements: [NO, NULL, 007, 2026-01-01]}
        """)
    )
    assert d.day_starts_at == time(7)
    assert list(d.shifts["plant"].items()) == [("1", time(6)), ("2", time(14)), ("no", time(22, 30))]
    assert list(d.breakdowns["on"].buckets) == ["01", "1.10"]
    assert d.breakdowns["country"].elements == ("NO", "NULL", "007", "2026-01-01")


def test_anchors_and_merges():
    d = loads("""
    tables:
      a: &base {key: id, topics: [a], fields: &fields {n: integer}}
      b: {<<: *base, topics: [b]}
      c: {key: k, fields: *fields}
    """)
    assert (d.tables["b"].key, d.tables["b"].topics) == (("id",), ("b",))
    assert d.tables["c"].fields == {"n": "integer"}


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("tables:\n\tt: {key: id}", ":2: this line is indented with a tab"),
        ("timezone: UTC\ntimezone: UTC", ":2: duplicate key 'timezone', first given on line 1"),
        ("indicators:\n  a:\n    formula: [[b]] / 2", "put the whole value in quotes"),
        ("indicators:\n  a:\n    formula: {{b}}", "if it is a formula, put the whole value in quotes"),
        ('sources:\n  a:\n    where: "Open Time" > 1', "put the whole value in quotes"),
        ("timezone: !!python/name:os.getcwd ''", "tags are not supported"),
        ("timezone: UTC\n---\ntimezone: UTC", ":3: a second YAML document"),
        ("tables: &a {t: *a}", "names no earlier anchor"),
        ("- a", "expected a map"),
        ("timezone: \x07", "control character"),
        pytest.param(BOMB, "counting what its aliases repeat", id="aliases"),
        pytest.param("a: " + "[" * 200, "nested more than 30 levels", id="nesting"),
        pytest.param("#" * 10_000_001, "longer than 10,000,000 characters", id="length"),
    ],
)
def test_unreadable_yaml_gets_one_clear_line(text, expected):
    assert expected in problem_in(text)


def test_comma_in_braces_is_explained():
    text = with_tickets("indicators: {a: {source: all, query: stateINnew,open}}")
    assert "a comma ends the value" in problem_in(text)


def test_byte_order_mark_and_windows_lines(tmp_path):
    (tmp_path / "d.yaml").write_bytes(b"\xef\xbb\xbftimezone: Asia/Tokyo\r\nsources:\r\n")
    assert load(tmp_path / "d.yaml").timezone == "Asia/Tokyo"


def test_other_encodings_are_refused(tmp_path):
    (tmp_path / "d.yaml").write_bytes("# café".encode("cp1252"))
    with pytest.raises(DefinitionsError, match="UTF-8"):
        load(tmp_path / "d.yaml")


def test_included_files_add_up_and_may_include_each_other(tmp_path):
    (tmp_path / "parts").mkdir()
    (tmp_path / "main.yaml").write_text(with_tickets("include: parts/*.yaml\nindicators: {a: {source: all}}"))
    (tmp_path / "parts/b.yaml").write_text("include: [../main.yaml]\nindicators: {b: {source: all}}")
    (tmp_path / "parts/c.yaml").write_text("indicators: {c: {formula: '[[a]] + [[b]]'}}")
    assert list(load(tmp_path / "main.yaml").indicators) == ["a", "b", "c"]


def test_problems_name_the_included_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "more.yaml").write_text("timezone: UTC\nsources:\n  all: {table: ticket}\n  other: {table: tickt}")
    with pytest.raises(DefinitionsError) as refusal:
        loads(with_tickets("timezone: UTC\ninclude: more.yaml"))
    assert [str(problem) for problem in refusal.value.problems] == [
        "more.yaml:1: timezone: already given at scorestream.yaml:1",
        "more.yaml:3: sources.all: already given at scorestream.yaml:9",
        "more.yaml:4: sources.other.table: unknown table 'tickt'; did you mean 'ticket'?",
    ]


def test_a_missing_include_is_not_blamed_on_the_names_it_would_define(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "sources.yaml").touch()
    assert problem_in("include: source.yaml\nindicators: {a: {source: all}}").endswith(
        ":1: the included file source.yaml does not exist; did you mean 'sources.yaml'?"
    )
    assert "no file matches" in problem_in("include: '*.yml'")
