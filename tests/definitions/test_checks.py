import copy
import json
import random
import re
from pathlib import Path

import pytest
import yaml

from scorestream.model.definitions.load import DefinitionsError, loads
from scorestream.model.definitions.model import Definitions
from scorestream.model.definitions.resolve import frequency_of, kept_columns, precomputed_groupings
from tests.support.cli import run_cli
from tests.support.definitions import problem_in, problems_in, with_tickets

MANUAL = (Path(__file__).parents[2] / "docs/reference/definitions.md").read_text()
EXAMPLES = re.findall(r"```yaml\n(.*?)```", MANUAL, re.DOTALL)


def test_shape_and_meaning_come_together_and_nothing_twice():
    problems = problems_in("""\
    timezone: Europe/Berln
    tables:
      ticket:
        key: id
        feilds: {due: datetme, size: bigint}
        exclude: [secret]
      user: {topics: [users]}
    sources:
      open:
        table: ticket
        frequency: dayly
        where: due < period_end
      broken: [1]
    indicators:
      a: {source: opn}
      b: {source: open, agregate: sum, value: cost}
      c: {source: open, aggregate: sum, value: size}
      d: {source: broken}
      e: {source: open, where: secret = 'x'}
    """)
    expected = [
        (1, "did you mean 'Europe/Berlin'?"),
        (5, "unknown key 'feilds'; did you mean 'fields'?"),
        (5, "unknown value 'datetme'; did you mean 'datetime'?"),
        (5, "but found 'bigint'"),
        (7, "'key' is missing"),
        (11, "did you mean 'daily'?"),
        (13, "expected a map, but found a list"),
        (15, "unknown source 'opn'; did you mean 'open'?"),
        (16, "did you mean 'aggregate'?"),
        (16, "as in `fields: {cost: decimal}`"),
        (19, "reads 'secret', which table 'ticket' excludes"),
    ]
    assert [problem.location.line for problem in problems] == [line for line, _ in expected]
    for problem, (_, ending) in zip(problems, expected, strict=True):
        assert problem.message.endswith(ending)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("limits: {max_rows: 5}", "did you mean 'max_rows_per_source'?"),
        ("limits: {max_rows_per_source: -5}", "none for no limit"),
        ("limits: {com.snc.pa.dc.hsql: maybe}", "hsql is true or false"),
        ("day_starts_at: 24:00", "write midnight as 00:00"),
        ("indicators: {a: {source: all, value_when_nil: 1e999}}", "must be less than"),
        pytest.param(
            f"breakdowns: {{b: {{value: n, buckets: { {n: [n, n + 1] for n in range(201)} }}}}}",
            "at most 200 buckets",
            id="buckets",
        ),
        ("day_starts_at: 7", "not a time of day"),
        ("calendars: {c: {hours: [08:00-13:00, 12:00-17:00]}}", "overlap"),
        ("calendars: {c: {hours: 08:00-08:00}}", "a whole day is 00:00-24:00"),
        ("shifts: {s: {a: 06:00, b: 6:00}}", "same time"),
        ("domains: {hierarchy: {a: b, b: a}}", "its own ancestor"),
        ("domains: {hierarchy: {a: b}, aggregate: b}", "choose another name"),
        ("indicators: {a: {title: A}}", "needs a 'source', a 'formula' or"),
        ("indicators: {a: {formula: [[b]]}}", "put it in quotes"),
        ("indicators: {a: {source: all, aggregate: p101, value: n}}", "unknown aggregate"),
        ("indicators: {a: {source: all, aggregate: sum}}", "sum needs a field"),
        ("indicators: {a: {source: all, value: n}}", "say what to do with the value"),
        ("indicators: {a: {source: all, aggregate: max, value: updated}}", "of type datetime"),
        ("indicators: {a: {source: all, where: n + 1}}", "must be true or false"),
        ("indicators: {a: {source: all, where: active}}", "{active: boolean}"),
        ("indicators: {a: {source: all, where: previous(n) > 1}}", "changes_of"),
        ("indicators: {a: {source: all, frequency: weekly}}", "it has its source's"),
        ("indicators: {a: {source: all, manual: true}}", "does not apply to manual"),
        ("indicators: {a: {source: all, exclude_pairs: [], matrix: maybe}}", "true or false or a list"),
        ('indicators: {"a\\e[2J": {source: all}}', "indicators.a\\x1b[2J: a name has"),
        ("breakdowns: {b: {value: n, buckets: {x: [0, 5], y: [4, null]}}}", "overlaps the bucket 'x'"),
        ("breakdowns: {b: {value: n, buckets: {x: [1, 1]}}}", "is empty"),
        ("breakdowns: {b: {value: size, buckets: {x: [0, 1]}}}", "{size: decimal}"),
        ("breakdowns: {b: {value: 1 +}}", "breakdowns.b.value"),
        ("breakdowns: {b: {value: b, elements: [north], labels: {nort: N}}}", "did you mean 'north'?"),
        ("breakdowns: {b: {value: b, parents: {x: x}}}", "x -> x"),
        ("breakdowns: {b: {value: b, elements_from: {table: tickt}}}", "did you mean 'ticket'?"),
        ("breakdowns: {b: {value: b, labels: {a: A}, elements_from: {table: ticket}}}", "cannot be combined"),
        (
            "breakdowns: {b: {value: b}}\nindicators: {a: {source: all, breakdowns: b, matrix: [[b, c]]}}",
            "'c' is not among this indicator's breakdowns",
        ),
    ],
)
def test_one_fault_gives_one_problem(text, expected):
    assert expected in problem_in(with_tickets(text))


@pytest.mark.parametrize(
    ("table", "source", "expected"),
    [
        ("", "frequency: shift", "is needed with `frequency: shift`"),
        ("", "frequency: shift, shifts: plan", "did you mean 'plant'?"),
        ("", "shifts: plant", "must be 'shift'"),
        ("", "changes_of: state, history: restated", "cannot be restated"),
        ("fields: {n: integer}", "text_index: {fields: [n]}", "must be a text field"),
        ("updated_at: u, fields: {u: text}", "", "must be a datetime"),
        ("timezone: Mars/Base", "", "unknown time zone"),
        ("renamed: {a: a}", "", "under its own name"),
        ("renamed: {a: b, b: c}", "", "'b' is renamed too"),
        ("renamed: {a: 'b::c'}", "", "cannot be a field's name"),
        ("keep: all, exclude: [id]", "", "cannot be excluded"),
        ("references: {r: {table: u, field: [a, b]}}", "", "as many fields as the key of 'u'"),
        ("references: {r: {table: gone, field: a}}", "where: r.x = 'y'", "unknown table 'gone'"),
        ("references: {r: {table: u, field: r.id}}", "", "could mean either"),
        ("references: {r: {table: u, field: a}}", "where: '\"r.x\" IS NULL'", "could be a field or"),
        ("references: {r: {table: u, field: a}}", "where: r IS NULL", "is a reference, not a field"),
        ("references: {r: {table: u, field: a}}", "changes_of: r.x", "not one behind a reference"),
    ],
)
def test_faults_of_tables_and_sources(table, source, expected):
    assert expected in problem_in(f"""
    shifts: {{plant: {{day: 06:00}}}}
    tables: {{t: {{key: id, {table}}}, u: {{key: id}}}}
    sources: {{s: {{table: t, {source}}}}}
    """)


def test_a_breakdown_is_checked_for_each_source():
    assert "breakdowns.was.value: on source 'all'" in problem_in("""
    tables: {t: {key: id}}
    sources: {all: {table: t}, moves: {table: t, changes_of: state}}
    breakdowns: {was: {value: previous(state)}}
    indicators:
      a: {source: moves, breakdowns: was}
      b: {source: all, breakdowns: was}
      c: {source: all, breakdowns: was}
    """)


@pytest.fixture
def manual(tmp_path, monkeypatch):
    """The manual's examples, as one set of definitions."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rules.py").write_text(re.search(r"```python\n(.*?)```", MANUAL, re.DOTALL)[1])
    sections = {}
    for example in EXAMPLES:
        for name, value in yaml.load(example, yaml.BaseLoader).items():
            sections[name] = sections.get(name, {}) | value if isinstance(value, dict) else value
    del sections["include"]
    return json.loads(json.dumps(sections).replace('"null"', "null"))


def test_the_manual_is_valid(manual):
    d = loads(json.dumps(manual))
    assert Definitions.model_validate_json(d.model_dump_json()) == d


def _places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from _places(value[key])


def test_damaged_definitions_are_refused_or_usable(manual):
    chance = random.Random(7)
    junk = [None, "", "?", "x", "-1", "nan", "1e999", "a.b", "\0", [], [[]], ["x", {}], {}, {"x": "y"}, {"table": "x"}]
    refused = 0
    for _ in range(250):
        damaged = copy.deepcopy(manual)
        for parent, key in chance.sample(list(_places(damaged)), chance.randint(1, 4)):
            if isinstance(parent, dict) and chance.random() < 0.4:
                parent[key[:-1]] = parent.pop(key, None)
            else:
                parent[key] = copy.deepcopy(chance.choice(junk))
        try:
            d = loads(json.dumps(damaged))
        except DefinitionsError:
            refused += 1
        else:
            assert all(kept_columns(d, table) for table in d.tables)
            assert all(precomputed_groupings(d, name) and frequency_of(d, name) for name in d.indicators)
    assert 125 < refused < 250


def test_command_counts_and_warns(tmp_path):
    path = tmp_path / "d.yaml"
    path.write_text(with_tickets("indicators: {a: {source: all, where: resolvd_at IS NULL}}"))
    result = run_cli("check", "--config", path)
    assert (result.code, result.stdout) == (0, f"{path} is valid: 1 table, 2 sources, 1 indicator\n")
    assert f"warning: {path}:1: indicators.a: 'resolvd_at' is not declared" in result.stderr


def test_command_lists_every_problem(tmp_path):
    path = tmp_path / "d.yaml"
    path.write_text("timzone: UTC\nsources: {s: {table: t}}")
    result = run_cli("check", "--config", path)
    assert (result.code, result.stdout) == (1, "")
    assert [line.split(": ")[0] for line in result.stderr.splitlines()[1:]] == [f"{path}:1", f"{path}:2"]


def test_command_without_a_file(tmp_path):
    result = run_cli("check", "--config", tmp_path / "d.yaml")
    assert result.code == 1
    assert "no such file; `scorestream init` writes one" in result.stderr


def test_command_tries_the_topics(tmp_path, brokers):
    path = tmp_path / "d.yaml"
    path.write_text("tables: {t: {key: id, topics: [never-created]}}")
    result = run_cli("check", "--connect", "--config", path, "--brokers", brokers)
    assert result.code == 1
    assert "never-created" in result.stdout


@pytest.mark.parametrize("name", ["a::b", "a\x1f"])
@pytest.mark.parametrize("in_expression", [False, True])
def test_a_fields_name_cannot_hold_what_marks_our_own_columns(name, in_expression):
    table = {"key": "id"} | ({} if in_expression else {"keep": [name]})
    source = {"table": "ticket"} | ({"where": f'"{name}" IS NULL'} if in_expression else {})
    with pytest.raises(DefinitionsError, match="cannot be a field's name"):
        loads(json.dumps({"tables": {"ticket": table}, "sources": {"all": source}}))


def test_a_renaming_that_is_written_backwards_is_warned_of(tmp_path):
    path = tmp_path / "d.yaml"
    path.write_text("tables: {t: {key: id, fields: {state: text}, renamed: {state: status}}}")
    assert "write {status: state}" in run_cli("check", "--config", path).stderr


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("envelope: dsm", "did you mean 'dms'"),
        ("envelope: {rows: a}", "did you mean 'row'"),
        ("envelope: {row: a..b}", "is not a path"),
        ("envelope: {deletes: gone}", "needs 'operation'"),
        ("envelope: {operation: op, deletes: gone, skips: Gone}", "is among the deletes too"),
        ("envelope: {row: a}, upstream_table: t", "needs 'table'"),
        ("envelope: salesforce", "write 'key: Id'"),
        ("locale: spanish", "is not a locale"),
        ("hours_a_day: 25", "less than or equal to 24"),
    ],
)
def test_a_wrong_setting_of_a_feed_is_explained(settings, message):
    (problem,) = problems_in(f"tables: {{t: {{key: id, {settings}}}}}")
    assert message in str(problem)
