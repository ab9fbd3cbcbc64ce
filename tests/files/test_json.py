import json

import pytest

from scorestream.connectors.files import json_text, opening
from scorestream.connectors.files.reader import read_file
from scorestream.connectors.formats.batches import TIME
from scorestream.connectors.formats.headers import FILE_RECORD, LOADED
from scorestream.engine.versions import INPUT, OFFSET
from scorestream.errors import ScorestreamError
from scorestream.model.definitions.table import Table

ONE, TWO = '{"id":1,"cost":2222222222222222300000001111.1234567890}', '{"id":2,"team":"a]\\"},"}'


@pytest.mark.parametrize("block", [3, 1000])
@pytest.mark.parametrize(
    "text",
    [
        f"[{ONE},{TWO}]",
        f"\ufeff[\r\n {ONE},\r\n {TWO}\r\n]\r\n",
        f'{{"result":[{ONE},{TWO}]}}',
        f'{{"count":12345,"records": [{ONE}, {TWO}],"next":null}}',
        f'{{"result":[{ONE}]}}\n{{"result":{TWO}}}',
        f'{{"startAt":0,"issues":[{ONE},{TWO}],"users":[{{"name":"a"}}],"warnings":[]}}',
        f'{{"data":{{"repo":{{"nodes":[{ONE}]}}}}}}\n{{"total":0,"items":[]}}\n{{"data":[{TWO}],"after":"x"}}',
        f"{ONE}\n{TWO}\n",
        f"{{\n{ONE[1:]}\n{{\n{TWO[1:]}",
    ],
)
def test_records_keep_their_text_in_every_shape(read, save, monkeypatch, text, block):
    monkeypatch.setattr(opening, "BLOCK", block)
    assert read(save(text, "export")) == {1: ONE.encode(), 2: TWO.encode()}


@pytest.mark.parametrize("record", ['{"id":1,"records":[{"id":2}]}', '{"result":[1],"id":1}', '{"id":1,"result":"ok"}'])
def test_a_record_with_a_field_named_like_a_wrapper_stays_whole(read, save, record):
    assert read(save(record, "export.json")) == {1: record.encode()}


@pytest.mark.parametrize("record", ['{"id":1,"notes":[{"a":1}, {"b":2}]}', '{"id":"},{"}', '{"id":NaN}', "7"])
def test_a_record_ends_only_at_its_own_end(read, save, record):
    records = [ONE, record, TWO, record, ONE]
    assert list(read(save(f"[ {' , '.join(records)}]", "export.json")).values()) == [text.encode() for text in records]


def test_of_a_pages_arrays_the_one_with_most_of_the_fields_is_read(read, save):
    assert read(save(f'{{"users":[{ONE}],"tickets":[{TWO}]}}', "page.json")) == {1: TWO.encode()}
    with pytest.raises(ScorestreamError, match="the arrays 'open' and 'closed' fit the table alike"):
        read(save(f'{{"open":[{TWO}],"closed":[{TWO}]}}', "page.json"))


def test_a_long_page_is_not_held_whole(read, save, monkeypatch):
    for module, name, size in ((opening, "BLOCK", 50), (json_text, "_LONG", 100), (json_text, "LONGEST_RECORD", 500)):
        monkeypatch.setattr(module, name, size)
    assert len(read(save(f'{{\n"total":99,"rows":[{",".join([TWO] * 99)}],"next":null}}', "page.json"))) == 99


def test_an_envelope_with_an_array_of_rows_is_no_page(read, save):
    event = f'{{"kind":"removed","rows":[{ONE}]}}'
    assert read(save(event, "a.json"), envelope={"row": "rows", "operation": "kind"}) == {1: event.encode()}


@pytest.mark.parametrize(("beside", "count"), [("totalSize", 2), ("order_no", 1)])
def test_without_fields_a_page_has_only_paging_beside_its_array(save, beside, count):
    path = save(f'{{"{beside}":2,"items":[{ONE},{TWO}]}}', "page.json")
    (batch,) = read_file(path, Table(key=("",)), {}, input_id=0, loaded_at=0)
    assert len(batch.values) == count


def test_an_array_is_read_under_the_suffix_of_lines(read, save):
    assert read(save(f"[\n{ONE},\n{TWO}\n]", "export.jsonl")) == {1: ONE.encode(), 2: TWO.encode()}


def test_lines_keep_their_numbers_and_a_broken_one_is_left_to_the_decoder(read, save):
    path = save(f'\ufeff/* a\nlicence */\n{{"id":\r\n \r\n{TWO}', "export.jsonl")
    assert read(path) == {3: b'{"id":', 5: TWO.encode()}


@pytest.mark.parametrize("piece", [1, 7, 1000])
def test_lines_keep_their_numbers_across_pieces_and_batches(read, save, monkeypatch, piece):
    monkeypatch.setattr(json_text, "_PIECE", piece)
    monkeypatch.setattr(json_text, "_MOST_LINES", 2)
    path = save(f"{ONE}\r\n\n\n\t\n\n\n\n {TWO}\r{ONE}\n".encode() + b"\xff", "export.jsonl")
    assert read(path) == {1: ONE.encode(), 8: b" " + TWO.encode(), 9: ONE.encode(), 10: b"\xff"}


def test_a_line_that_is_too_long_is_named(read, save, monkeypatch):
    for name, size in (("_PIECE", 10), ("_MOST_LINES", 2), ("LONGEST_RECORD", 100)):
        monkeypatch.setattr(json_text, name, size)
    with pytest.raises(ScorestreamError, match="line 5 is longer"):
        read(save(f"{ONE}\n" * 4 + ONE * 3, "export.jsonl"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"[\n{ONE},\n{TWO[:-9]}", "line 3 is not valid JSON"),
        (f"[\n{ONE}\n{TWO}]", "line 3 is not valid JSON: Expecting ',' or"),
        ("[" * 100_000, "Nested too deeply"),
        (f"[{ONE}]".encode("utf-16"), "UTF-8"),
        ('[{"id":"é"}]'.encode("cp1252"), "UTF-8"),
    ],
    ids=["cut", "comma", "deep", "utf-16", "cp1252"],
)
def test_a_broken_document_is_refused(read, save, text, message):
    with pytest.raises(ScorestreamError, match=message):
        read(save(text, "export.json"))


def dumped(**members):
    return json.dumps({"topic": "t", "partition": 0, "offset": 9, "ts": 1000, "key": None} | members) + "\n"


def test_a_kcat_dump_keeps_keys_times_headers_and_partitions(save):
    path = save(
        dumped(key="1", payload=ONE, headers=["action", "insert", "empty", None])
        + "% Reached end of topic t [0] at offset 10\n"
        + dumped(partition=3, ts=-1, key="1", payload=None)
        + dumped(payload="@", headers={"action": "update"}).replace('"@"', ONE),
        "dump.jsonl",
    )
    (batch,) = read_file(
        path, Table(key="id"), {}, input_id=1, loaded_at=5, partition_input=lambda _, number: 10 + number
    )
    assert batch.offsets.select(INPUT, OFFSET, TIME).rows() == [(10, 1, 1_000_000), (13, 3, 5), (10, 4, 1_000_000)]
    assert batch.values == [ONE.encode(), None, ONE.encode()]
    assert batch.keys == [b"1", b"1", None]
    assert batch.headers == [[("action", b"insert"), ("empty", None)], [(LOADED, FILE_RECORD)], [("action", b"update")]]


def test_a_dump_keeps_bytes_that_are_not_text(read, save):
    line = dumped(payload="@").encode().replace(b"@", b"\\u0000\xff\x01")
    assert read(save(line, "dump.jsonl")) == {1: b"\0\xff\x01"}


def test_a_header_whose_name_is_not_text_can_be_archived(save):
    line = dumped(payload=ONE, headers=["@", "x"]).encode().replace(b"@", b"a\xff")
    (batch,) = read_file(save(line, "dump.jsonl"), Table(key="id"), {}, input_id=1, loaded_at=5)
    assert batch.header_texts.to_list() == [b'[["a?","x"]]']


def test_a_dump_that_was_cut_short_is_refused(read, save):
    with pytest.raises(ScorestreamError, match="line 2 is not a whole line of `kcat -J`"):
        read(save(dumped(payload=ONE) + dumped(payload=TWO)[:40], "dump.jsonl"))


def test_debezium_tombstones_without_their_keys_are_skipped(read, save):
    path = save(f"{ONE}\nnull\n{TWO}\n", "dump.jsonl")
    assert list(read(path, envelope="debezium")) == [1, 3]
    assert list(read(path)) == [1, 2, 3]
