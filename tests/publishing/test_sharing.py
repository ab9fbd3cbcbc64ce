"""Large reports that repeat each other share their cells, and read as if they did not."""

import random
from datetime import date, timedelta

import pytest

from scorestream.clock import DAY, MINUTE
from scorestream.pipeline.materialize import audit, sharing, writing
from scorestream.pipeline.materialize.due import ALL_TIME
from scorestream.pipeline.materialize.materializer import materialize
from scorestream.storage import cutoffs, reports
from scorestream.storage.reports import Subject
from tests.support.desk import Desk, instant

BY_ID = """
tables: {ticket: {key: id, updated_at: at, fields: {cost: decimal}}}
sources: {open: {table: ticket, where: state = 'open'}}
breakdowns: {id: {value: id}, team: {value: team}}
indicators: {cost: {source: open, aggregate: sum, value: cost, breakdowns: [id, team], matrix: true}}
"""


def tickets(rng, ids, days, last=date(2024, 5, 31)):
    return [
        {
            "id": f"INC{number:05}",
            "at": f"{last - timedelta(rng.randrange(days))} 10:00:00",
            "state": rng.choice(["open"] * 5 + ["closed"]),
            "team": rng.choice(["a", 'b"', None]),
            "cost": rng.choice([0, 1, 2.5, None]),
        }
        for number in ids
    ]


def select(desk, query):
    with desk.store.read() as connection:
        return sorted(map(tuple, connection.exec_driver_sql(query)), key=repr)


def everything(desk):
    """What the topic, the views and the audit are given."""
    with desk.reader.snapshot() as snapshot:
        sent = sharing.filled(snapshot.connection, reports.since(snapshot.connection, 0))
        sent = sorted(report._replace(revision=0) for report in sent)
        audited = sorted(audit.score_changes(snapshot, grouping=None, limit=10**6), key=repr)
    return sent, audited, select(desk, "SELECT * FROM breakdown_scores"), select(desk, "SELECT * FROM matrix_scores")


def test_a_breakdown_by_a_unique_id_takes_room_for_each_change(tmp_path):
    def stored_bytes():
        tables = {"reports": "cells", "shared_cells": "cells", "restatements": "changes", "shared_changes": "changes"}
        return sum(select(desk, f"SELECT total(length({one})) FROM {table}")[0][0] for table, one in tables.items())

    rng = random.Random(1)
    with Desk(tmp_path, BY_ID.replace(", matrix: true", "")) as desk:
        desk.collect(tickets(rng, range(1_000), 200))
        assert select(desk, "SELECT count(*) FROM breakdown_scores")[0][0] > 75_000
        assert stored_bytes() < 100_000
        desk.collect(tickets(rng, range(1_000, 2_000), 200))
        assert stored_bytes() < 200_000
        for _ in range(10):
            desk.now += DAY
            desk.collect(tickets(rng, [5], 1))
        assert stored_bytes() < 230_000


@pytest.mark.parametrize("database", ["sqlite", pytest.param("postgresql", marks=pytest.mark.slow)])
def test_sharing_changes_nothing_that_is_read(tmp_path, monkeypatch, request, database):
    url = request.getfixturevalue("postgres_url") if database == "postgresql" else None
    (tmp_path / "plain").mkdir()
    rng = random.Random(database)
    monkeypatch.setattr(writing, "_BYTES_A_TURN", 20_000)
    with Desk(tmp_path, BY_ID, url) as shared, Desk(tmp_path / "plain", BY_ID) as plain:

        def both(records=None, definitions=BY_ID, later=MINUTE):
            for desk, large in ((shared, 10), (plain, 10**9)):
                monkeypatch.setattr(sharing, "LARGE", large)
                desk.now += later
                desk.define(definitions)
                desk.collect(records)
            found, wanted = everything(shared), everything(plain)
            assert found[:2] == wanted[:2]
            for rows, others in zip(found[2:], wanted[2:], strict=True):  # the databases spell times differently
                assert sorted(repr(row[:6] + row[8:]) for row in rows) == sorted(
                    repr(row[:6] + row[8:]) for row in others
                )

        both(tickets(rng, range(60), 30))
        both(tickets(rng, range(40, 100), 30))
        assert select(shared, "SELECT 1 FROM shared_cells") and select(shared, "SELECT 1 FROM shared_changes")
        for later in (MINUTE, DAY, 3 * DAY):
            both(tickets(rng, rng.sample(range(100), 3), 30), later=later)
        both(definitions="timezone: Asia/Tokyo" + BY_ID)
        both(definitions=BY_ID.replace("{table: ticket,", "{table: ticket, frequency: weekly,"))
        both(definitions=BY_ID.replace("[id, team], matrix: true", "[team]"))
        assert not select(shared, "SELECT 1 FROM shared_cells")


def test_a_cutoff_drops_the_cells_that_only_earlier_reports_had(tmp_path):
    early = tickets(random.Random(1), range(200), 1, date(2024, 5, 1))
    with Desk(tmp_path, BY_ID) as desk:
        desk.collect(early + [one | {"at": "2024-05-10 10:00:00", "state": "closed"} for one in early[:20]])
        with desk.store.write() as connection:
            cutoffs.raise_to(connection, "cost", instant("2024-05-20"))
        materialize(desk.reader)
        assert not select(desk, "SELECT 1 FROM shared_cells WHERE cells LIKE '%INC0000%'")
        with desk.store.read() as connection:
            kept = reports.between(connection, Subject("cost", "id"), ALL_TIME.start, ALL_TIME.stop).values()
            assert len({report.cells for report in sharing.filled(connection, kept)}) == 1
