"""A finished erasure leaves its key nowhere in the store, and still bars it."""

import pytest
import sqlalchemy as sa

from scorestream.engine.versions import SEPARATOR
from scorestream.features.cleaner import foreground
from scorestream.features.cleaner.forgetting import forget
from scorestream.storage import erasures, generations, streams
from scorestream.storage.schema import metadata
from tests.support.desk import Desk

DEFINITIONS = """
tables:
  member: {key: [club, mail], updated_at: at}
sources:
  members: {table: member}
indicators:
  members: {source: members}
"""
ANN, BOB = "ann@example.com", "bob@example.com"


@pytest.fixture(params=["sqlite", "postgresql"])
def desk(request, tmp_path):
    url = request.getfixturevalue("postgres_url") if request.param == "postgresql" else None
    with Desk(tmp_path, DEFINITIONS, url) as made:
        made.collect([member(ANN), member(BOB), member(ANN, "never")])
        yield made


def member(mail, at="2024-05-01"):
    return {"club": "chess", "mail": mail, "at": at}


def tables_naming(desk, text):
    with desk.store.read() as connection:
        rows = {name: [*map(tuple, connection.execute(sa.select(one)))] for name, one in metadata.tables.items()}
    return {name for name in rows if text in repr(rows[name])}


def erase(desk, mail):
    forget(desk.store, desk.clock, "member", ["chess", mail])
    assert foreground.restate(desk.store, desk.clock)


def test_the_key_is_gone_and_stays_out(desk):
    assert tables_naming(desk, ANN)
    for day in ("2024-05-02", "2024-05-03"):
        erase(desk, ANN)
        desk.collect([member(ANN, day), member(ANN, f"not {day}"), member(BOB, day)])
        assert desk.values("members", "2024-05-31") == [1]
        assert not tables_naming(desk, ANN)


def test_it_stays_out_under_another_key(desk):
    erase(desk, ANN)
    desk.define(DEFINITIONS.replace("[club, mail]", "mail, keep: [club]"))
    desk.collect([member(ANN, "2024-05-02")])
    assert desk.values("members", "2024-05-31") == [1]


def test_an_erasure_that_came_meanwhile_keeps_its_key_until_it_is_done(desk):
    forget(desk.store, desk.clock, "member", ["chess", ANN])
    with desk.store.write() as connection:
        [request] = erasures.wanted(connection)
        erasures.fulfil(connection, request._replace(marked=request.marked + 1))
    assert "erasures" in tables_naming(desk, ANN)


def test_a_scripts_letter_is_known_by_a_key_of_several_fields(desk):
    erase(desk, ANN)
    with desk.store.read() as connection:
        erased = erasures.of(connection, streams.find(connection, generations.served(connection).streams["member"]))
    assert [erased.named_in(f"chess{SEPARATOR}{mail}".encode(), None) for mail in (ANN, BOB)] == [True, False]
