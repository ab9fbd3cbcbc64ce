from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import date, datetime, timedelta
from decimal import Decimal

import polars as pl
import pytest
import sqlalchemy as sa

from scorestream.engine.scripts import RESULT
from scorestream.model.definitions.load import load
from scorestream.pipeline.materialize.materializer import materialize
from scorestream.pipeline.score import Scorer
from scorestream.query.parsing import parse_period_query
from scorestream.query.records.lists import record_lists
from scorestream.query.scripts import ScriptHalted, script_runner
from scorestream.runtime.operations import load as collection
from scorestream.storage import dead_letters, generations, streams
from scorestream.storage.database import Store
from scorestream.storage.script_results import script_results
from tests.support.desk import Desk

DEFINITIONS = """
limits: {max_errors: 3}
tables:
  ticket: {key: id, updated_at: at, fields: {size: integer}}
  other: {key: id, updated_at: at}
scripts: {f: {function: "rules.py:f", fields: [size], returns: float}}
sources: {all: {table: ticket}, other: {table: other}}
indicators:
  total: {source: all, aggregate: sum, value: script('f')}
  count: {source: all}
  other: {source: other}
"""
DIVIDING = "def f(record): return 12 / record['size']"
RANDOM = "import random\ndef f(record): return random.random() if record['size'] else 0"
DAY = "2024-05-01"


@pytest.fixture
def open_desk(tmp_path):
    def opened(source, definitions=DEFINITIONS, url=None):
        (tmp_path / "rules.py").write_text(source)
        return stack.enter_context(Desk(tmp_path, definitions, url))

    with ExitStack() as stack:
        yield opened


def tickets(*sizes, at=DAY):
    return [{"id": key, "at": at, "size": size} for key, size in enumerate(sizes)]


def errors(desk):
    with desk.store.read() as connection:
        return dead_letters.count(connection, "ticket")


def test_a_condition_a_value_and_an_element_with_the_bounds(open_desk):
    source = """
def due(record, period_start, period_end): return period_start <= record["at"] < period_end
def double(record): return record["size"] * 2
def parity(record): return "odd" if record["size"] % 2 else None
"""
    desk = open_desk(
        source,
        """
        timezone: Europe/Berlin
        tables: {ticket: {key: id, updated_at: at, fields: {size: integer}}}
        scripts:
          due: {function: "rules.py:due", fields: [at], returns: boolean, reads_period: true}
          double: {function: "rules.py:double", fields: [size], returns: integer}
          parity: {function: "rules.py:parity", fields: [size]}
        sources: {due: {table: ticket, where: script('due')}}
        breakdowns: {parity: {value: script('parity')}}
        indicators: {due: {source: due, aggregate: sum, value: script('double'), breakdowns: [parity]}}
        """,
    )
    desk.collect("id,at,size\n1,2024-05-01 12:00,1\n2,2024-05-01 12:00,2\n3,2024-05-01 23:00,5\n")
    assert [row[:3] for row in desk.rows("due", DAY, "2024-05-09", by=["parity"])] == [
        (DAY, None, 4),
        (DAY, "odd", 2),
        ("2024-05-02", "odd", 10),
    ]


@pytest.mark.parametrize(
    ("returns", "value"),
    [
        ("decimal", Decimal("12345678901234567890.0123456789")),
        ("date", date(2024, 5, 1)),
        ("datetime", datetime(2024, 5, 1, 12)),
        ("duration", timedelta(hours=1.5)),
        ("list", ["a", "b"]),
    ],
)
def test_each_type_goes_there_and_back(open_desk, returns, value):
    desk = open_desk("def f(record): return record['size']", DEFINITIONS.split("sources")[0].replace("float", returns))
    run = script_runner(desk.store, desk.definitions, desk.clock)
    assert run("f", pl.DataFrame({"size": [None, value, value]}))[RESULT].to_list() == [None, value, value]


def test_a_retraction_after_a_restart_leaves_nothing_of_a_random_script(open_desk):
    desk = open_desk(RANDOM)
    desk.collect(tickets(1, 2, 3))
    assert 0 < desk.values("total", DAY)[0] < 3
    restarted = open_desk(RANDOM)
    restarted.collect(tickets(0, 0, 0, at=f"{DAY} 10:00"))
    assert restarted.values("total", DAY, "2024-05-02") == [0, 0]


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_workers_agree_and_results_are_kept_in_few_frames(open_desk, request, database):
    desk = open_desk(RANDOM, url=request.getfixturevalue("postgres_url") if database == "postgresql" else None)

    def work(steps):
        with Store(desk.url) as store:
            run = script_runner(store, desk.definitions, desk.clock)
            return [run("f", pl.DataFrame({"size": range(stop)}))[RESULT].to_list() for stop in steps][-1]

    with ThreadPoolExecutor(2) as threads:
        one, other = threads.map(work, [range(5, 201, 5)] * 2)
    assert one == other == work([200])
    with desk.store.read() as connection:
        frames, rows = connection.execute(sa.select(sa.func.count(), sa.func.sum(script_results.c.rows))).one()
    assert (frames < 10, rows) == (True, 200)


@pytest.mark.parametrize("failing", [2, 3])
def test_up_to_the_error_limit_a_failing_record_is_skipped(open_desk, failing):
    desk = open_desk(DIVIDING)
    desk.collect(tickets(4, 6, *[0] * failing))
    desk.collect(tickets(4, at="2024-05-03"))
    assert (desk.rows("total", DAY), errors(desk)) == ([(DAY, 5, "final")], failing)
    with desk.reader.snapshot() as snapshot:
        for indicator in ("total", "count"):
            (found,) = record_lists(snapshot, parse_period_query(snapshot, indicator, DAY))
            assert found.rows["value"].sum() == found.score.value


def test_past_the_error_limit_a_collection_fails_and_goes_on_when_repeated(open_desk):
    desk = open_desk(DIVIDING)
    with pytest.raises(ScriptHalted, match=r"max_errors.*record '4': ZeroDivisionError"):
        desk.collect(tickets(4, 0, 0, 0, 0))
    assert (desk.rows("total", DAY)[0][-1], errors(desk)) == ("live", 3)
    desk.now += 1
    desk.collect(tickets(4, 0, 0, 0, 0))
    assert (desk.rows("total", DAY), errors(desk)) == ([(DAY, 3, "final")], 4)


def test_past_the_error_limit_a_worker_stops_that_table_until_it_is_resumed(open_desk, monkeypatch):
    desk = open_desk(DIVIDING)
    with monkeypatch.context() as patched:
        patched.setattr(collection, "catch_up", lambda *_, **__: materialize(desk.reader))  # scores nothing
        desk.collect(tickets(4, 0, 0, 0, 0))
        desk.collect(tickets(1, 1), "other")
    scorer = Scorer(desk.store, desk.clock)
    for _ in range(2):
        while scorer.step():
            pass
        desk.now += 2 * 3600 * 10**6
    assert (desk.values("other", DAY), desk.rows("total", DAY)[0][-1], errors(desk)) == ([2], "live", 3)

    with desk.store.write() as connection:
        stream = generations.served(connection).streams["ticket"]
        assert "max_errors" in streams.find(connection, stream).stopped
        streams.update(connection, stream, stopped=None, resumed_at=desk.now)
    while scorer.step():
        pass
    assert (desk.rows("total", DAY), errors(desk), scorer.halted) == ([(DAY, 3, "final")], 4, {})


def test_older_definitions_run_their_own_text(open_desk, tmp_path):
    desk = open_desk(DIVIDING)
    desk.collect(tickets(4))
    (tmp_path / "rules.py").write_text("def f(record): return -1")
    desk.collect(tickets(4, 6))
    assert desk.values("total", DAY) == [5]
    desk.define(DEFINITIONS)
    desk.collect()
    assert desk.values("total", DAY) == [-2]


def test_a_script_that_cannot_be_loaded_does_not_block_its_repair(open_desk, tmp_path):
    desk = open_desk(f"import absent_here\n{DIVIDING}")
    with pytest.raises(ScriptHalted, match="absent_here"):
        desk.collect(tickets(4))
    (tmp_path / "rules.py").write_text(DIVIDING)
    desk.define(DEFINITIONS)
    desk.collect(tickets(4))
    assert (desk.rows("total", DAY), errors(desk)) == ([(DAY, 3, "final")], 0)


def test_two_checkouts_have_the_same_definitions(tmp_path):
    for name, ending in (("one", "\n"), ("other", "\r\n")):
        (tmp_path / name).mkdir()
        (tmp_path / name / "d.yaml").write_text(DEFINITIONS)
        (tmp_path / name / "rules.py").write_text(RANDOM, newline=ending)
    one, other = (generations.fingerprint_of(load(tmp_path / name / "d.yaml")) for name in ("one", "other"))
    assert one == other
