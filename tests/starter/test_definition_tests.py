"""`scorestream test`."""

import pytest

DEFINITIONS = """
timezone: Europe/Berlin
tables:
  ticket: {key: id, fields: {hours: decimal}, references: {team: {table: team, field: team_id}}}
  team: {key: id}
sources:
  open: {table: ticket, where: state = 'open'}
  late: {table: ticket, complete_from: 2025-03-04}
breakdowns:
  team: {value: team.name}
indicators:
  open: {source: open, breakdowns: [team]}
  hours: {source: open, aggregate: average, value: hours}
  late: {source: late}
  staff: {manual: true}
  load: {formula: "[[open]] / {{staff}}"}
"""
ROWS = """
  now: 2025-03-05 12:00
  rows:
    team: {2025-03-01: teams.csv}
    ticket:
      2025-03-03 00:30: |
        id, state, team_id, hours
        1,  open,  a,       1
        2,  open,  ,        0
        3,  open,  a,       0
      2025-03-04 09:00:
        - {id: 1, __deleted: true}
        - {id: 2, state: open, hours: soon}
"""


@pytest.fixture
def run(cli, save, config):
    def run(cases, *arguments, **more):
        config.write_text(DEFINITIONS)
        save("id,name\na,Help desk\n", "teams.csv")
        save(cases, "scorestream.tests.yaml")
        result = cli("test", *arguments, "--config", config, **more)
        return result.code, (result.stdout + result.stderr).replace(f"{config.parent}/scorestream.tests.yaml", "T")

    return run


def test_a_case_passes_on_its_own_clock_and_touches_no_store(run, tmp_path):
    cases = f"""Right:{ROWS}
  rejected: 1
  entered:
    staff: {{2025-03-03: 2}}
  scores:
    open: {{2025-03-03 to 2025-03-04: [3 final, 2], today: 2 live}}
    open --by team: {{2025-03-03: {{Help desk: 2, Unmatched: 1, Other: 0}}}}
    open --element 'team=Help desk' --series '2d running SUM': {{2025-03-04: 3}}
    open --frequency monthly: {{2025-03: 2}}
    hours: {{2025-03-03: 0.33, 2025-03-04: 0 estimated}}
    late: {{2025-03-03: 3 estimated, 2025-03-04: 2 final}}
    load: {{2025-03-03: 1.5, 2025-03-04: none}}
Skipped: {{now: 2025-01-01, scores: {{open: {{2025-01-01: 9}}}}}}
"""
    env = {"SCORESTREAM_STORE": f"sqlite:///{tmp_path}/mine.db"}
    assert run(cases, "--only", "right", env=env) == (0, "ok    Right\n1 of 1 case passed\n")
    assert not list(tmp_path.glob("*.db*"))


def test_each_difference_is_shown_with_its_line(run):
    code, output = run(f"""Wrong:{ROWS}
  scores:
    open: {{2025-03-03: 2, 2025-03-04: 2 estimated}}
    open --by team: {{2025-03-03: {{Help desk: 2, Other: 1}}}}
    hours: {{2025-03-03: 0}}
    late: {{2025-03-03 to 2025-03-04: [3]}}
    load: {{2025-03-06: 1}}
""")
    assert code == 1
    assert [line.strip() for line in output.splitlines() if "warning" not in line] == [
        "FAIL  Wrong",
        "T:1: rows rejected or with a bad value: expected 0, got 1",
        "T:11: line 2 of the rows: hours is 'soon', which is not a decimal",
        "T:16: open, 2025-03-03: expected 2, got 3 final",
        "T:16: open, 2025-03-04: expected 2 estimated, got 2 final",
        "T:17: open --by team, 2025-03-03, Unmatched: expected no records, got 1 final",
        "T:17: open --by team, 2025-03-03, Other: expected 1, got no records",
        "T:18: hours, 2025-03-03: expected 0, got 0.333333333333333 final",
        "T:19: 2025-03-03 to 2025-03-04 covers 2 periods, and the list has 1",
        "T:20: 2025-03-06 goes past the case's 'now'",
        "0 of 1 case passed",
    ]


@pytest.mark.parametrize(
    ("cases", "message"),
    [
        ("", "there is no case"),
        ("a:\nb: {now: 2025-01-01, scores: {open: {2025-01-01: 0}}}", "T:1: a: expected a map"),
        ("a: {now: 2025-01-01, score: {}}", "unknown key 'score'; did you mean 'scores'?"),
        ("a: {now: soon, scores: {open: {2025-01-01: 0}}}", "cannot read 'soon' as a time"),
        ("a: {now: 2025-01-01, scores: {opn: {2025-01-01: 0}}}", "did you mean 'open'?"),
        ("a: {now: 2025-01-01, scores: {open: {}}}", "scores by period"),
        ("a: {now: 2025-01-01, scores: {open: {2025-01-01: }}}", "expected a score such as"),
        ("a: {now: 2025-01-01, scores: {open: {2025-01-01: {x: 1}}}}", "need --by"),
        ("a: {now: 2025-01-01, scores: {open --bye team: {2025-01-01: 1}}}", "unrecognized arguments: --bye"),
        ("a: {now: 2025-01-01, rows: {ticket: no.csv}, scores: {open: {2025: 0}}}", "a file that exists"),
        ("a: {now: 2025-01-01, rows: {ticket: {2026-01-01: []}}, scores: {open: {2025: 0}}}", "after 'now'"),
    ],
)
def test_a_faulty_file_fails_before_anything_runs(run, cases, message):
    code, output = run(cases)
    assert code and message in output and "passed" not in output


@pytest.mark.parametrize("arguments", [(), ("--pack", "servicenow-incident")])
def test_the_ready_made_definitions_come_with_a_test_that_passes(cli, config, arguments):
    assert cli("init", *arguments, "--config", config).code == 0
    assert cli("test", "--config", config).stdout.endswith("1 of 1 case passed\n")
