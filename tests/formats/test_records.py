"""Keys, nested fields, and which fields are kept."""

import polars as pl
import pytest

from scorestream.connectors.formats import faults
from scorestream.connectors.formats.documents import INDEX, Documents
from scorestream.connectors.formats.faults import Faults
from scorestream.engine.versions import KEY
from tests.formats.feeding import accepted, causes, debezium, decoder, events, messages, rows

DECIMAL = "org.apache.kafka.connect.data.Decimal"
AWKWARD = 'CORP\\new "x"\t\n.'


@pytest.mark.parametrize(
    "key",
    [
        b"7",
        b'"7"',
        {"id": 7},
        {"id": "7", "tenant": 1},
        {"id": 7.0},
        b"Struct{id=7}",
        {"schema": {"type": "int32"}, "payload": 7},
        {"schema": {"type": "array"}, "payload": [7]},
        {"schema": {"type": "bytes", "name": DECIMAL, "parameters": {"scale": "0"}}, "payload": "Bw=="},
        *([7], ["7"], b" [ 7.0 ]\n", [{"int": 7}], {"long": 7}, {"string": "7"}, {"id": {"long": 7}}),
        {"shop.Key": {"id": 7}},
    ],
)
def test_a_tombstone_names_its_record_in_any_form(key):
    assert events(accepted(decoder(), messages(None, keys=[key]))) == [("TOMBSTONE", "7")]


@pytest.mark.parametrize(
    "key",
    [
        *(None, b"", {"other": 7}, b'{"id": ', b"\xff", b"\x00\x00\x00\x07", b"\x02\x0e", b"null", True, {}),
        *([], [1, 2], [[1]], [{"a": 1}], [True], [None], b"[1", b"['a']", {"id": [1]}, {"id": {"a": 1}}, {"id": {}}),
        b"Struct{id=Struct{a=1}}",
    ],
)
def test_a_tombstone_that_names_no_record_is_rejected(key):
    decoded = decoder().decode(messages(None, None, keys=[key, b"1"]))
    assert (causes(decoded), events(decoded.versions)) == ([(0, faults.NO_KEY)], [("TOMBSTONE", "1")])


def test_an_array_gives_the_keys_fields_in_order():
    table = decoder({"n": "integer", "on": "boolean"}, key=["id", "n", "on"])
    decoded = table.decode(messages(None, None, None, keys=[["a", 2, True], ["a", 2], ["a", "b", True]]))
    assert events(decoded.versions) == [("TOMBSTONE", "a\x1f2\x1ftrue")]
    assert causes(decoded) == [(1, faults.NO_KEY), (2, faults.NO_KEY)]


@pytest.mark.parametrize("id", ["[EU] Paris", "{3F2504E0-4F89}"])
def test_a_bare_key_may_have_brackets(id):
    assert events(accepted(decoder(), messages(None, keys=[id.encode()]))) == [("TOMBSTONE", id)]


def test_a_key_is_the_same_text_however_it_is_spelled():
    table = decoder({"n": "integer", "day": "date"}, key=["id", "n", "day"])
    batches = [
        messages({"id": 7, "n": 1.0, "day": "2024-03-01"}),
        rows({"id": "7", "n": "01", "day": "1 Mar 2024"}),
        messages(None, keys=[{"day": "2024-03-01", "n": "1", "id": 7}]),
    ]
    assert [accepted(table, batch)[KEY].item() for batch in batches] == ["7\x1f1\x1f2024-03-01"] * 3
    assert table.keys_of(batches[0]) == table.keys_of(batches[1]) == [b'{"id":"7","n":"1","day":"2024-03-01"}']


@pytest.mark.parametrize("envelope", ["plain", "servicenow"])
def test_a_tombstone_under_our_message_key_ends_the_same_record(envelope):
    table = decoder(envelope=envelope)
    ids = ["INC1", "a:b", '{"id":1}', '"q"', "x y", "null", "f" * 40, "Struct{a=1}", AWKWARD]
    ids += ["[1]", "[1", "[EU] Paris", "true", "{}", "a\x02", '{"long":1}']
    keys = table.keys_of(messages(*({"id": id} for id in ids)))
    assert keys[0] == b"INC1"
    assert accepted(table, messages(*[None] * len(ids), keys=keys))[KEY].to_list() == ids


def test_message_keys_are_given_for_records_that_are_otherwise_bad():
    table = decoder({"n": "integer"}, envelope="debezium", updated_at="at", keep="all")
    batch = messages(b"{", debezium("d", before={"id": 1}), debezium("t"), None, debezium("c", {"id": 2, "n": "x"}))
    assert table.keys_of(batch) == [None, b"1", None, None, b"2"]


def test_a_reference_is_its_sys_id_in_every_shape():
    link = "https://example.test/api/now/table/sys_user/abc"
    shapes = [
        "abc",
        {"link": link, "value": "abc"},
        {"display_value": AWKWARD, "link": link},
        {"display_value": "A", "value": "abc"},
    ]
    shapes += ["", {"link": None, "value": None}, {"display_value": "", "value": ""}]
    table = decoder({"caller": "text", "caller.display_value": "text"})
    versions = accepted(table, messages(*({"id": {"link": link, "value": 1}, "caller": shape} for shape in shapes)))
    assert versions["caller"].to_list() == ["abc"] * 4 + [None] * 3
    assert versions["caller.display_value"].to_list() == [None, None, AWKWARD, "A", None, None, None]
    assert set(versions[KEY]) == {"1"}


def test_a_dotted_name_is_a_path_or_a_members_own_name():
    batch = messages(
        {"k": {"id": 1}, "a": {"b": {"c": AWKWARD}}},
        {"k.id": 2, "a.b.c": "flat"},
        {"k": {"id": 3}, "a": {"b": {"c": {"link": "x/y", "value": "y"}}}},
        {"k": {"id": 4}, "a": ""},
    )
    assert accepted(decoder({"a.b.c": "text"}, key="k.id"), batch).select(KEY, "a.b.c").rows() == [
        ("1", AWKWARD),
        ("2", "flat"),
        ("3", "y"),
        ("4", None),
    ]


def test_an_array_keeps_its_elements_whole():
    batch = messages(
        *({"id": 1, "tags": tags} for tags in (["a,b", "C\\new", 3, None, 3], [], "x,y", '["z"]', [{"a": 1}]))
    )
    tags = accepted(decoder({"tags": "list"}), batch)["tags"].to_list()
    assert tags == [["a,b", "C\\new", "3"], None, ["x", "y"], ["z"], ['{"a": 1}']]


def test_keep_all_keeps_every_field_but_the_excluded():
    records = [{"id": "1", "a": "x", "secret": "s", "::key": "k", "*": "?"}, {"id": "2", "b": 5}]
    table = decoder(envelope="debezium", keep="all", exclude="secret")
    versions = accepted(table, messages(*(debezium("c", record) for record in records)))
    assert versions.select(pl.exclude("^::.*$")).to_dicts() == [
        {"id": "1", "a": "x", "b": None},
        {"id": "2", "a": None, "b": "5"},
    ]
    assert accepted(table, rows(records[0])).select(pl.exclude("^::.*$")).columns == ["id", "a"]


def test_keep_all_has_a_limit():
    wide = {"id": 1, **{f"f{n}": n for n in range(faults.MAX_FIELDS)}}
    assert causes(decoder(keep="all").decode(messages(wide, {"id": 2}))) == [(0, faults.TOO_LARGE)]


def test_a_field_that_no_record_has_is_reported_with_a_near_match():
    table = decoder(dict.fromkeys(["priorty", "closed", "late", "who.nme", "table"], "text"), envelope="debezium")
    assert table.never_seen() == {}
    record = {"id": 1, "priority": 1, "closed": None, "who": {"name": "x"}}
    accepted(table, messages(*[debezium("c", record, table="t")] * 9, debezium("c", {"id": 2, "late": None})))
    assert table.never_seen() == {"priorty": "priority", "who.nme": "who.name", "table": None}


def test_a_column_that_a_file_lacks_is_reported():
    table = decoder({"state": "text", "closed": "text"})
    accepted(table, rows({"id": "1", "Status": "x", "closed": None}))
    assert table.never_seen() == {"state": "Status"}


def test_a_list_field_may_be_an_array_in_one_record_and_an_object_in_the_next():
    batch = messages(*({"id": 1, "to": to} for to in (["a"], {"display_value": "B, C", "value": "b,c"}, {"x": 1})))
    decoded = decoder({"to": "list", "to.display_value": "text"}).decode(batch)
    assert decoded.versions.select("to", "to.display_value").rows() == [
        (["a"], None),
        (["b", "c"], "B, C"),
        (None, None),
    ]
    assert causes(decoded) == [(2, faults.MISFIT)]


def test_text_that_looks_like_a_reference_stays_text():
    texts = ['{"value": "abc"}', '{"link": "x", "value": "y"}']
    assert accepted(decoder({"a": "text"}), messages(*({"id": 1, "a": text} for text in texts)))["a"].to_list() == texts


def test_a_screen_says_nothing_of_texts_that_were_rewritten_since():
    documents = Documents(pl.Series(INDEX, [0], pl.UInt32), pl.Series(['{"a":null}']), Faults()).screened(("null", "x"))
    assert (documents.has_match("null"), documents.has_match("x")) == (True, False)
    assert documents.rewrite(["a"], "null", '"x"').matches("x").to_list() == [True]
