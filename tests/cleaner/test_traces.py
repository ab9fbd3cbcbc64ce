"""An erasure, or a new exclusion, leaves nothing in the store or among the last values of our topics."""

from contextlib import closing
from datetime import date

import pytest
import sqlalchemy as sa

from scorestream.connectors.kafka.admin import Admin
from scorestream.errors import ScorestreamError
from scorestream.features.cleaner import foreground, retraction
from scorestream.features.cleaner.forgetting import forget
from scorestream.features.cleaner.renewal import renew
from scorestream.pipeline.materialize import cells, materializer
from scorestream.pipeline.materialize.audit import score_changes
from scorestream.pipeline.materialize.reported import reported_at
from scorestream.pipeline.publish.dead_letters import publish_letters
from scorestream.pipeline.publish.scores import Publisher
from scorestream.pipeline.publish.sending import Sender
from scorestream.pipeline.steps import catch_up
from scorestream.query.query import Query
from scorestream.query.scores import scores, window_of
from scorestream.runtime.operations.letters import list_letters
from scorestream.storage import erasures, restatements, segments, streams
from scorestream.storage.schema import metadata
from tests.support.desk import Desk
from tests.support.kafka import read_all

DEFINITIONS = """
tables:
  ticket: {key: id, updated_at: at, domain: site, fields: {size: integer}, keep: [caller]}
sources:
  all: {table: ticket}
breakdowns:
  caller: {value: caller}
  team: {value: team}
indicators:
  size: {source: all, aggregate: sum, value: size, breakdowns: [caller, team], matrix: true}
"""


def ticket(id, caller, at="2024-05-28", **more):
    return {"id": id, "at": at, "caller": caller, "team": "desk", "site": "Oslo", "size": 1, **more}


@pytest.fixture(params=["sqlite", "postgresql"])
def desk(request, tmp_path):
    url = request.getfixturevalue("postgres_url") if request.param == "postgresql" else None
    with Desk(tmp_path, DEFINITIONS, url) as made:
        yield made


@pytest.fixture
def topics(desk, kafka_settings):
    """Publishes, and gives as text what compaction would leave of both topics."""
    with (
        Admin(kafka_settings) as admin,
        closing(Sender(kafka_settings, "dead-letters")) as letters,
        closing(Publisher(kafka_settings, desk.store, admin, desk.clock)) as scores,
    ):
        admin.ensure_own_topics(["scores", "dead-letters"])

        def left(*roles):
            scores.step()
            publish_letters(desk.store, letters)
            last = {one.key(): one for role in roles for one in read_all(kafka_settings, kafka_settings.topic(role))}
            return repr([(key, one.value(), one.headers()) for key, one in last.items() if one.value() is not None])

        yield left


def tables_naming(desk, text):
    with desk.store.read() as connection:
        rows = {name: [*map(tuple, connection.execute(sa.select(one)))] for name, one in metadata.tables.items()}
        for table in (restatements.restatements, restatements.shared_changes):
            rows[table.name] += map(cells.unpack, connection.scalars(sa.select(table.c.changes)))
    return {name for name in rows if text in repr(rows[name])}


def in_files(desk, text):
    return any(text.encode() in path.read_bytes() for path in desk.folder.glob("scorestream.db*"))


def erase(desk, key):
    forget(desk.store, desk.clock, "ticket", [key])
    assert foreground.restate(desk.store, desk.clock)


def audit(desk):
    with desk.reader.snapshot() as snapshot:
        return list(score_changes(snapshot, grouping=("caller",), limit=10_000))


def test_the_person_is_gone_from_the_store_and_the_topics(desk, topics):
    desk.collect([ticket("Zelda-1", "Zelda Old", site="Zelda's"), ticket("2", "Bob"), ticket("3", "Cy", "never")])
    desk.collect([ticket("Zelda-1", "Zelda New", size="Zelda"), ticket("2", "Rob", "2024-05-29")])
    desk.collect([ticket("Zelda-1", "Zelda New", "Zelda's day")])
    desk.define(DEFINITIONS.replace("{value: caller}", "{value: upper(caller)}"))
    desk.collect()
    assert {"jobs", "restatements", "reports", "dead_letters"} <= tables_naming(desk, "Zelda")
    assert "Zelda" in topics("dead-letters") and "ZELDA" in topics("scores")
    erase(desk, "Zelda-1")
    left = topics("scores", "dead-letters")
    for name in ("Zelda", "ZELDA"):
        assert not tables_naming(desk, name) and not in_files(desk, name) and name not in left
    assert "Cy" in left and "BOB" in left
    elements = {change.elements[0] for change in audit(desk)}
    assert {one for one in elements if not one.startswith("(erased ")} == {"Bob", "BOB", "Rob", "ROB"}


def test_a_purge_does_not_begin_again_when_a_late_segment_is_merged(tmp_path, monkeypatch):
    """Under live traffic that happens every few seconds, and a pass over a large table takes longer."""
    with Desk(tmp_path, DEFINITIONS) as desk:
        desk.collect([ticket("1", "Zelda"), ticket("2", "Bob")])
        forget(desk.store, desk.clock, "ticket", ["1"])
        renew(desk.store, desk.clock)
        desk.collect([ticket("3", "Cy")])
        starts, read, replace = [], segments.read, segments.replace

        def overtaken(connection, stream, merged, segment):
            return (1 in merged or len(starts) > 1) and replace(connection, stream, merged, segment)

        monkeypatch.setattr(segments, "replace", overtaken)
        monkeypatch.setattr(segments, "read", lambda *given: starts.append(given[3:]) or read(*given))
        with desk.store.read() as connection:
            [stream], [request] = streams.every(connection).values(), erasures.wanted(connection)
        retraction.purge(desk.store, stream, request.marked)
        assert starts[1:] == [(1,)]
        with desk.store.read() as connection:
            assert [key for versions in read(connection, stream.id) for key in versions["id"]] == ["2", "3"]


def test_the_audit_of_a_large_report_still_gives_what_was_reported(desk):
    desk.collect([ticket("0", "Bob")])
    desk.now += 1
    desk.collect([ticket("1", "Zelda", size=7), *(ticket(f"n{n}", f"caller {n}") for n in range(150))])
    then, desk.now = desk.now, desk.now + 1_000_000
    assert "shared_changes" in tables_naming(desk, "Zelda")
    erase(desk, "1")
    assert not tables_naming(desk, "Zelda")
    with desk.reader.snapshot() as snapshot:
        window = window_of(snapshot, "size", date(2024, 5, 30), date(2024, 5, 30), None)
        reported = scores(reported_at(snapshot, then + 10), Query("size", window, ("caller",)))
    assert len(reported) == 152 and [row[1:3] for row in reported.rows() if row[2] != 1] == [("(erased 1)", 7)]


def test_stored_letters_lose_a_field_that_is_newly_excluded(desk, topics):
    desk.collect(
        [ticket("1", "Bob"), ticket("2", "Cy", "never", ssn="078-05" * 200_000), ticket("3", "Di", size="078-05")]
    )
    desk.collect("id,at,caller,team,site,size\n4,2024-05-28,Ed,desk,Oslo,1\n5,2024-05-28,Flo,desk,Oslo,1,078-05,x\n")
    assert topics("dead-letters").count("'parts'") == 4
    counting = DEFINITIONS.replace("aggregate: sum, value: size, ", "")
    desk.define(counting.replace("fields: {size: integer}", "exclude: [ssn, size]"))
    desk.collect()
    left = topics("dead-letters")
    assert not tables_naming(desk, "078-05") and "078-05" not in left
    assert left.count("'parts'") == 2 and "Cy" in left and "Flo" not in left
    with desk.reader.snapshot() as snapshot:
        assert sorted("it was not kept" in one.reason for one in list_letters(snapshot)) == [False, True]


def test_an_indicator_that_fails_does_not_keep_the_person(desk, monkeypatch):
    def fail(*_):
        raise ScorestreamError("its scores cannot be had")

    desk.collect([ticket("1", "Zelda"), ticket("2", "Bob")])
    forget(desk.store, desk.clock, "ticket", ["1"])
    with monkeypatch.context() as patch:
        patch.setattr(materializer, "drafts", fail)
        renew(desk.store, desk.clock)
        with pytest.raises(ScorestreamError):
            catch_up(desk.store, desk.clock)
        assert not renew(desk.store, desk.clock)
    assert not tables_naming(desk, "Zelda")
    catch_up(desk.store, desk.clock)
    assert "reports" in tables_naming(desk, "Bob")


def test_a_stopped_load_no_longer_quotes_the_record(desk):
    desk.define(DEFINITIONS + "limits: {max_errors: 1}")
    with pytest.raises(ScorestreamError, match="Zelda"):
        desk.collect([ticket("2", "Bob"), ticket("3", "Cy", "never"), ticket("1", "Al", "Zelda's day")])
    assert tables_naming(desk, "Zelda") == {"jobs"}
    erase(desk, "1")
    assert not tables_naming(desk, "Zelda")
