"""Renaming and dropping tables, and indicators with entered scores."""

import pytest
import sqlalchemy as sa

from scorestream.errors import ScorestreamError, UsageError
from scorestream.features.cleaner.foreground import restate
from scorestream.features.cleaner.forgetting import forget
from scorestream.model.definitions.load import loads
from scorestream.model.definitions.renaming import with_tables_exchanged
from scorestream.pipeline.rebuild import renaming
from scorestream.pipeline.rebuild.adoption import adopt
from scorestream.runtime.operations import recollect
from scorestream.storage import erasures, generations, segments, streams
from scorestream.storage.schema import metadata
from tests.support.cli import run_cli
from tests.support.desk import Desk

DAY = "2024-05-01"
ROWS = "id,at\n" + "".join(f"{key},{DAY} 10:00:00\n" for key in "123") + "4,never\n"


def defined(table="sale", was=None, more=""):
    return f"""
tables:
  {table}: {{key: id, updated_at: at{f", renamed_from: {was}" if was else ""}}}
  {more}
sources: {{all: {{table: {table}}}}}
indicators: {{sales: {{source: all}}}}
"""


def filled(folder, url=None):
    """It holds the records 2 and 3, an erasure of 1, and a dead letter."""
    desk = Desk(folder, defined(), url)
    desk.collect(ROWS)
    erase(desk, "sale", "1")
    return desk


@pytest.fixture
def desk(tmp_path):
    with filled(tmp_path) as desk:
        yield desk


def erase(desk, table, key):
    gone = forget(desk.store, desk.clock, table, [key])
    assert restate(desk.store, desk.clock)
    return gone.versions


def apply(desk, definitions, rows=None):
    desk.define(definitions)
    desk.collect(rows)


def holders(desk):
    """By name, the store's tables that have rows under it."""
    found = {}
    with desk.store.read() as connection:
        for table in metadata.sorted_tables:
            for name in connection.scalars(sa.select(table.c.table_name)) if "table_name" in table.c else ():
                found.setdefault(name, set()).add(table.name)
    return found


def active(desk):
    with desk.store.read() as connection:
        return generations.active(connection)


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_all_that_is_stored_follows_a_table_there_and_back(database, request, tmp_path):
    with filled(tmp_path, request.getfixturevalue("postgres_url") if database == "postgresql" else None) as desk:
        before, builds = holders(desk)["sale"], active(desk)[0].builds
        assert before >= {"streams", "erasures", "dead_letters", "archive_forms", "loads"}
        for name, was in (("sales", "sale"), ("orders", "sales"), ("sales", "orders"), ("sale", None)):
            apply(desk, defined(name, was))
            assert holders(desk) == {name: before} and active(desk)[0].builds == builds
            desk.collect(f"id,at,{name}_{was}\n1,{DAY} 11:00:00,x")
            assert desk.rows("sales", DAY) == [(DAY, 2, "final")]


def test_a_record_that_is_erased_under_either_name_stays_out_under_the_next(desk):
    apply(desk, defined("sales", "sale"))
    assert erase(desk, "sale", "2") == 1
    apply(desk, defined("orders", "[sales, sale]"), ROWS + f"5,{DAY} 12:00:00\n")
    assert desk.values("sales", DAY) == [2]


def test_the_line_can_stay_while_a_new_table_takes_the_old_name(desk):
    for more in ("sale: {key: id, updated_at: at}", "sale: {key: id, updated_at: at, keep: [x]}"):
        desk.define(defined("sales", "sale", more))
        assert desk.collect(f"id,at,x\n1,{DAY} 10:00:00,{len(more)}", "sale")[0].versions == 1
        assert desk.values("sales", DAY) == [2]


def test_an_edit_that_would_orphan_history_is_refused(desk):
    before = active(desk)
    desk.define(defined("sales"))
    for command in (["collect", desk.file(ROWS)], ["recollect"], ["recollect", "--dry-run"], ["check", "--diff"]):
        result = run_cli(*command, env=desk.env)
        line = result.stderr.splitlines()[-1]
        assert result.code and "'renamed_from: sale'" in line and "'dropped: {tables: [sale]}'" in line
    assert active(desk) == before


def test_history_that_only_the_archive_holds_is_guarded_and_follows(tmp_path):
    def reading(text, upstream):
        return text.replace("key: id,", f"key: id, upstream_table: {upstream},")

    with Desk(tmp_path, reading(defined(), "mistyped")) as desk:
        desk.collect([{"id": 1, "at": f"{DAY} 10:00:00", "__table": "sale"}])
        with desk.store.read() as connection:
            assert not any(stream.head for stream in streams.every(connection).values())
        with pytest.raises(UsageError, match="renamed_from: sale"):
            apply(desk, defined("sales"))
        apply(desk, reading(defined("sales", "sale"), "sale"))
        assert desk.values("sales", DAY) == [1]


def test_two_histories_are_not_merged(desk):
    desk.define(defined(more="order: {key: id}"))
    desk.collect("id\n7", "order")
    with pytest.raises(UsageError, match="cannot merge"):
        apply(desk, defined("order", "sale"))


def test_a_dry_run_and_a_cancelled_recollection_change_no_name(desk):
    before = holders(desk), active(desk)
    desk.define(defined("sales", "sale"))
    assert "Table 'sale' is renamed 'sales'" in run_cli("check", "--diff", env=desk.env).stdout
    job = recollect.begin(desk.store, desk.definitions, desk.clock, ["sales"], dry_run=True)
    recollect.finish(desk.store, None, desk.clock, job)
    assert "No score changed" in run_cli("jobs", "show", job, env=desk.env).stdout
    assert (holders(desk), active(desk)) == before

    recollect.begin(desk.store, desk.definitions, desk.clock)
    assert desk.rows("sales", DAY) == [(DAY, 2, "final")]
    recollect.cancel(desk.store, desk.clock)
    assert (holders(desk), active(desk)) == before


def test_a_crash_in_a_rename_changes_nothing_and_one_after_it_is_resumed(desk, monkeypatch):
    before = holders(desk), active(desk)
    desk.define(defined("sales", "sale"))
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(generations, "begin", lambda *_: 1 / 0)
        desk.collect()
    assert (holders(desk), active(desk)) == before

    adopt(desk.store, desk.definitions, desk.clock, replay=False, again=["sales"])
    forget(desk.store, desk.clock, "sale", ["2"])
    desk.collect()
    assert restate(desk.store, desk.clock) and desk.values("sales", DAY) == [1]


def test_a_dropped_table_goes_at_the_swap_and_its_erased_records_stay_out(desk):
    desk.define(defined("other") + "dropped: {tables: sale}")
    recollect.begin(desk.store, desk.definitions, desk.clock)
    recollect.cancel(desk.store, desk.clock)
    assert desk.values("sales", DAY) == [2]
    desk.collect()
    assert holders(desk)["sale"] == {"erasures"}
    apply(desk, defined(), ROWS)
    assert desk.values("sales", DAY) == [2]


def test_a_table_that_an_earlier_release_left_out_can_be_erased_from_and_renamed(desk, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(renaming, "check", lambda *_: [])
        apply(desk, defined("other"))
    apply(desk, defined("other", more="unrelated: {key: id}"))
    assert erase(desk, "sale", "2") == 1
    with desk.store.read() as connection:
        (stream,) = (one for one in streams.every(connection).values() if one.table_name == "sale")
        assert [key for frame in segments.read(connection, stream.id) for key in frame["id"]] == ["3"]
        assert not erasures.wanted(connection) and not erasures.of(connection, stream).keys
    apply(desk, defined("sales", "sale"), ROWS + "\n")
    assert desk.values("sales", DAY) == [1]


def test_entered_scores_follow_their_indicator_or_are_dropped(tmp_path):
    def manual(name, more=""):
        return f"indicators: {{{name}: {{manual: true, frequency: daily, {more}}}}}\n"

    with Desk(tmp_path, manual("staff")) as desk:
        desk.collect()
        assert run_cli("enter", "staff", "--period", DAY, "--value", 14, env=desk.env).code == 0
        with pytest.raises(UsageError, match=r"'renamed_from: staff'.*'dropped: \{indicators: \[staff\]\}'"):
            apply(desk, manual("people"))
        desk.define(manual("people", "renamed_from: staff"))
        assert f"{DAY}: none -> 14" in run_cli("recollect", "--dry-run", env=desk.env).stdout
        assert desk.values("staff", DAY) == [14]
        desk.collect()
        assert desk.values("people", DAY) == [14]
        apply(desk, manual("staff"))
        assert desk.values("staff", DAY) == [14]
        apply(desk, "dropped: {indicators: [staff]}")
        apply(desk, manual("staff"))
        assert desk.values("staff", DAY) == [None]


def test_a_tables_name_is_respelled_wherever_it_is_used():
    text = """
tables:
  NAME: {key: id, fields: {table: text}}
  line: {key: id, references: {sale: {table: NAME, field: of}}}
sources: {all: {table: NAME}}
breakdowns: {kind: {value: id, elements_from: {table: NAME}}, sort: {value: id, labels: {table: versions}}}
cleaner: {rules: {old: {table: versions, only: [NAME], age: 9 days}}}
"""
    before, after = (loads(text.replace("NAME", name)) for name in ("versions", "order"))
    assert with_tables_exchanged(before, "versions", "order").model_dump() == after.model_dump()


@pytest.mark.parametrize(
    ("definitions", "problem"),
    [
        (defined("a", "a"), "its present name"),
        (defined("a", "b", "b: {key: id, renamed_from: a}"), "one rename at a time"),
        (defined("a", "c", "b: {key: id, renamed_from: c}"), "is renamed from 'c' too"),
        (defined("a", "b") + "dropped: {tables: b}", "is dropped too"),
        (defined("a") + "dropped: {indicators: sales}", "cannot be dropped"),
    ],
)
def test_a_name_has_one_fate(definitions, problem):
    with pytest.raises(ScorestreamError, match=problem):
        loads(definitions)
