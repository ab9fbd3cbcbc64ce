"""Dumps of several topics, and fields that a feed without a schema stops sending."""

import json

import pytest

from scorestream.query.notes import notes
from tests.support.desk import Desk

SHOP = """
    tables:
      cart: {topics: [shop.public.cart], key: id}
      item: {topics: [shop.public.item], key: id}
      user: {topics: [people], key: id}
    sources: {cart: {table: cart}, item: {table: item}}
    indicators: {cart: {source: cart}, item: {source: item}}
"""
TICKETS = """
    tables: {ticket: {key: id, updated_at: at}}
    sources: {open: {table: ticket, where: state = 'open'}}
    indicators: {open: {source: open}}
"""


def dump(*topics):
    head = {"partition": 0, "offset": 0, "ts": 1709287200000}
    return [{"topic": topic, **head, "payload": json.dumps({"id": key})} for key, topic in enumerate(topics)]


@pytest.mark.parametrize(
    ("topics", "flags", "expected"),
    [
        (["shop.public.cart", "shop.public.item", "old.cart"], ["--table", "cart"], [1, 0]),
        (["test.cart", "test.item", "test.item"], ["--table", "item"], [0, 2]),
        (["shop.public.cart", "shop.public.item", "shop.public.item", "other"], [], [1, 2]),
        (["whatever", "whatever"], ["--table", "cart"], [2, 0]),
    ],
)
def test_a_table_reads_its_own_topics_of_a_dump(tmp_path, cli, topics, flags, expected):
    with Desk(tmp_path, SHOP) as desk:
        assert cli("collect", desk.file(dump(*topics)), *flags, env=desk.env).code == 0
        assert desk.values("cart", "2024-03-01") + desk.values("item", "2024-03-01") == expected


def test_a_dump_of_other_tables_is_refused(tmp_path, cli):
    with Desk(tmp_path, SHOP) as desk:
        code, _, error = cli("collect", desk.file(dump("a", "b")), "--table", "user", env=desk.env)
        assert code == 1 and "'a', 'b'; none is among the `topics` of table 'user'" in error


@pytest.mark.parametrize(
    ("loads", "noted"),
    [
        ([["open", None], ["gone", "gone"]], True),
        ([["open", "gone"]], True),
        ([["open"], ["gone"], ["open"]], False),
        ([["gone", "open"], ["gone"]], False),
        ([["open"], [None]], False),
    ],
)
def test_a_field_that_was_always_there_and_is_gone_gives_a_note(tmp_path, loads, noted):
    with Desk(tmp_path, TICKETS) as desk:
        for day, states in enumerate(loads, 1):
            members = [{} if state == "gone" else {"state": state} for state in states]
            desk.collect([{"id": key, "at": f"2024-03-0{day}", **one} for key, one in enumerate(members)])
        with desk.reader.snapshot() as snapshot:
            assert ["always had the field 'state'" in note for note in notes(snapshot, "open")] == [True] * noted
