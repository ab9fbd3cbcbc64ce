"""When `collect` fails, and what that leaves of the scores."""

import pytest

from tests.support.desk import Desk

DEFINITIONS = """
tables: {t: {key: id, updated_at: at, fields: {cost: decimal}}}
sources: {all: {table: t}}
indicators: {n: {source: all}, cost: {source: all, aggregate: sum, value: cost}}
"""
GOOD = "id,at,cost\n1,2024-05-01,1\n"


@pytest.fixture
def desk(tmp_path):
    with Desk(tmp_path, DEFINITIONS) as desk:
        yield desk


def test_a_file_that_is_mostly_rejected_fails_each_time_and_makes_nothing_final(desk, cli):
    bad = desk.file(f"{GOOD},2024-05-01,1\n2,soon,1\n3,later,1\n")
    for files in ([bad], [bad], [desk.file(GOOD), bad]):
        code, _, err = cli("collect", *files, env=desk.env)
        assert code == 1
        assert "was rejected (3 of 4), 2 as " in err
        assert "'soon'" in err.splitlines()[-1]
        assert desk.rows("n", "2024-05-02") == [("2024-05-02", 1, "live")]
    assert cli("collect", desk.file(f"{GOOD}2,soon,1\n"), env=desk.env).code == 0  # half is not most
    assert desk.rows("n", "2024-05-02") == [("2024-05-02", 1, "final")]


@pytest.mark.parametrize(
    "text",
    [f"{GOOD}2,soon,1\n", f"{GOOD}2,2024-05-01,n/a\n", "id,at,price\n1,2024-05-01,1\n"],
    ids=["reject", "bad value", "warning"],
)
def test_strict_fails_on_any_fault(desk, cli, text):
    for _ in range(2):
        code, _, err = cli("collect", "--strict", desk.file(text), env=desk.env)
        assert (code, "fails --strict" in err) == (1, True)
    assert desk.rows("n", "2024-05-02")[0][-1] == "live"
    assert cli("collect", desk.file(text), env=desk.env).code == 0
    assert cli("collect", "--strict", desk.file(GOOD), env=desk.env).code == 0


def test_a_bad_value_rejects_no_row(desk, cli):
    code, _, err = cli("collect", desk.file("id,at,cost\n1,2024-05-01,n/a\n"), env=desk.env)
    assert (code, "0 rejected, 1 with a bad value" in err) == (0, True)


def test_strict_hears_what_the_readers_log_at_any_level(desk, cli):
    desk.define(DEFINITIONS.replace("key: id,", "key: id, envelope: maxwell, upstream_table: tickets,"))
    row = {"id": 1, "at": "2024-05-01", "cost": 1}
    path = desk.file([{"database": "d", "table": "carts", "type": "insert", "ts": 1714521600, "data": row}])
    code, _, err = cli("collect", "--strict", path, env=desk.env | {"SCORESTREAM_LOG_LEVEL": "error"})
    assert code == 1
    assert "warning: No change so far is of upstream_table 'tickets'" in err
