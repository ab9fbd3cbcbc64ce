"""Fields that lie in arrays, in JSON held as text, and in the message's key."""

from dataclasses import replace
from decimal import Decimal

import orjson
import pytest

from scorestream.connectors.formats import faults, toast
from scorestream.connectors.formats.headers import load_headers
from scorestream.engine.versions import MISSING, UNCHANGED, UNKNOWN
from tests.formats.feeding import accepted, causes, debezium, decoder, events, messages, rows, with_schema

SECRET = "078-05-1120"


def test_a_path_through_arrays_gives_each_elements_value():
    parts = [{"name": 'a "b", c', "tags": ["x"]}, {"name": "d", "tags": ["x", "y"]}, {}, None, 3]
    batch = messages(*({"id": 1, "f": {"parts": one}} for one in (parts, [], None, {"name": "e"})))
    fields = {"f.parts.name": "list", "f.parts.tags": "list", "f.parts.1.name": "text"}
    assert accepted(decoder(fields), batch).select(*fields).rows() == [
        (['a "b", c', "d"], ["x", "y"], "d"),
        (None, None, None),
        (None, None, None),
        (["e"], None, None),
    ]
    (letter,) = decoder({"f.parts.name": "text"}).decode(batch).rejected
    assert letter.reason.endswith("declare the field a list")


def test_a_path_leads_into_json_held_as_text():
    meta = ' {"web": {"cost": 12345678901234567890.12}, "parts": [{"n": 1}]}'
    held = (meta, "{}", "plain", '{"web": ', toast.TEXT)
    batch = messages(*(debezium("u", {"id": 1, "meta": one}) for one in held))
    table = decoder({"meta": "text", "meta.web.cost": "decimal", "meta.parts.n": "list"}, envelope="debezium")
    result = table.decode(batch)
    assert result.versions.select("meta", "meta.web.cost", "meta.parts.n").rows()[:3] == [
        (meta.strip(), Decimal("12345678901234567890.12"), ["1"]),
        ("{}", None, None),
        ("plain", None, None),
    ]
    assert causes(result) == [(3, faults.MISFIT)] and result.versions[UNKNOWN][3].count("meta.") == 2
    assert result.versions[UNCHANGED][4].count("meta") == 3
    assert table.never_seen() == {}


def test_json_in_a_files_cell_is_read_alike_from_the_file_and_from_its_messages():
    cells = (orjson.dumps({"web": "a", "parts": [{"n": 1}, {"n": 2}], "ssn": SECRET}).decode(), "{}", None, "plain")
    batch = rows(*({"id": "1", "meta": cell} for cell in cells))
    sent = messages(*batch.values, headers=[load_headers(batch)] * 4)
    fields = {"meta.web": "text", "meta.parts.n": "list"}
    for exclude in ((), "meta.ssn"):
        table = decoder(fields, exclude=exclude)
        for given in (batch, sent):
            assert accepted(table, given).select(*fields, MISSING).rows() == [
                ("a", ["1", "2"], None),
                (None, None, None),
                (None, None, None),
                (None, None, "meta.web\x1fmeta.parts.n"),
            ]
            assert (SECRET in repr(table.without_excluded(given).values)) == (not exclude)


def test_an_excluded_array_keeps_the_members_that_are_read():
    table = decoder({"people.city": "list"}, exclude="people")
    batch = messages({"id": 1, "people": [{"city": "Oslo", "ssn": SECRET}]})
    assert table.without_excluded(batch).values == [b'{"id":1,"people":[{"city":"Oslo"}]}']


def test_the_elements_of_arrays_follow_their_logical_types():
    day = {"type": "int32", "name": "io.debezium.time.Date"}
    money = {"type": "bytes", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}}
    scaled = {"type": "struct", "name": "io.debezium.data.VariableScaleDecimal"}
    line = {"type": "struct", "fields": [{"field": "due", **day}]}
    items = {"days": day, "costs": money, "plain": money, "rates": scaled, "lines": line}
    row = {"days": [19783, None], "costs": ["BOI=", "/tQ="], "plain": [None, 1234, 2.5], "lines": [{"due": 19784}]}
    row["rates"] = [{"scale": 1, "value": "BOI="}]
    columns = {name: {"type": "array", "items": one} for name, one in items.items()}
    batch = messages(*(with_schema({"id": 1} | one, **columns) for one in (row, dict.fromkeys(row, ()))))
    fields = dict.fromkeys(("days", "costs", "plain", "rates", "lines.due"), "list")
    assert accepted(decoder(fields), batch).select(*fields).rows() == [
        (["2024-03-01"], ["12.5", "-3"], ["1234", "2.5"], ["125"], ["2024-03-02"]),
        (None,) * 5,
    ]


def test_key_fields_that_the_row_lacks_come_from_the_messages_key():
    keys = [b"007", (8).to_bytes(8), (9).to_bytes(4), b"ignored", b"007"]
    batch = messages({"state": "a"}, {"state": None}, {"by": {"id": 1}}, {"id": 2}, None, keys=keys)
    expected = [("UPDATE", str(id), id) for id in (7, 8, 9, 2)] + [("TOMBSTONE", "7", None)]
    fields = {"id": "integer", "state": "text"}
    assert events(accepted(decoder(fields), batch), "id") == expected
    table = decoder({"state": "text"}, key="ticket")
    assert events(accepted(table, messages({"state": "a"}, keys=[b"T1"]))) == [("UPDATE", "T1")]
    assert table.never_seen() == {}
    excluding = decoder(fields, exclude="ssn")
    assert events(accepted(excluding, replace(excluding.without_excluded(batch), without=())), "id") == expected
    batch = messages(debezium("c", {"line": 2}), keys=[{"shop": "a", "line": 1}])
    assert events(accepted(decoder(key=["shop", "line"], envelope="debezium"), batch), "shop") == [
        ("CREATE", "a\x1f2", "a")
    ]


@pytest.mark.parametrize("fields", [{"state": "text"}, {}])
@pytest.mark.parametrize(
    "value", [{"id": None, "state": "a"}, {"ID": 1, "state": "a"}, debezium("c", {"id": 1, "state": "a"})]
)
def test_a_row_that_seems_to_have_a_key_of_its_own_does_not_take_the_messages(value, fields):
    assert causes(decoder(fields).decode(messages(orjson.dumps(value), keys=[b"tenant"]))) == [(0, faults.NO_KEY)]


def test_a_key_that_is_only_in_the_messages_key_is_not_reported_as_unseen():
    table = decoder({"state": "text"})
    accepted(table, replace(messages({"state": "open"}), keys=[b"7"]))
    assert table.never_seen() == {}
