"""What a change tells the scoring rules beside its values."""

from base64 import b64encode

import pytest

from scorestream.clock import MINUTE
from scorestream.connectors.formats import archived
from scorestream.connectors.formats.faults import AHEAD_NOTE, missing_note
from scorestream.connectors.formats.headers import (
    OLD_KEY_HEADER,
    load_headers,
)
from scorestream.engine.versions import ABSENT, AT, DIGEST, FLAGS, MISSING, POSITION, STATED_AT, UNCHANGED, Flag
from tests.formats.feeding import SENT, accepted, debezium, decoder, messages, rows, with_schema

TOAST = "__debezium_unavailable_value"
BYTES = TOAST.encode()
UUID = "b68a35a7-17ad-35b3-af2a-ae46edb4545a"


def base64(value):
    return b64encode(value).decode()


SCALARS = [TOAST, base64(BYTES), BYTES.hex(), {TOAST: TOAST}, f'{{"{TOAST}":"{TOAST}"}}']
ARRAYS = [
    *([TOAST], [UUID], [base64(BYTES)], list(BYTES), list(map(float, BYTES))),
    [base64((byte * 100).to_bytes(2)) for byte in BYTES],
    [{"scale": 0, "value": base64(bytes([byte]))} for byte in BYTES],
]


@pytest.mark.parametrize("schemas", [False, True])
@pytest.mark.parametrize(
    ("type", "placeholders"), [("text", SCALARS), ("decimal", [TOAST]), ("list", ARRAYS), ("text", ARRAYS[:5])]
)
def test_each_toast_placeholder_leaves_its_field_unchanged(type, placeholders, schemas):
    table = decoder({"x": type}, envelope="debezium")
    for placeholder in placeholders:
        event = debezium("u", {"id": 1, "x": placeholder})
        versions = accepted(table, messages(with_schema(event, id={}, x={}) if schemas else event))
        assert versions.select("x", UNCHANGED, ABSENT).row(0) == (None, "x", "x")


def test_an_array_like_the_placeholder_is_a_value():
    batch = messages(*(debezium("u", {"id": 1, "x": x}) for x in (list(BYTES[:-1]), [*BYTES, 1], [7] * len(BYTES))))
    assert ABSENT not in accepted(decoder({"x": "list"}, envelope="debezium"), batch)


def test_an_unchanged_object_leaves_the_paths_through_it_unchanged():
    versions = accepted(decoder({"x.a": "text"}, envelope="debezium"), messages(debezium("u", {"id": 1, "x": TOAST})))
    assert versions[UNCHANGED].to_list() == ["x.a"]


def test_a_snapshot_row_is_logged_and_undated_unless_the_table_dates_it():
    batch = messages(*(debezium(op, {"id": 1, "at": "2024-03-01", "n": 1}, lsn=9) for op in "ru"))
    undated = accepted(decoder(envelope="debezium"), batch)
    assert undated.select(FLAGS, POSITION).rows() == [(Flag.LOGGED | Flag.SNAPSHOT | Flag.UNDATED, 9), (Flag.LOGGED, 9)]
    dated = accepted(decoder(envelope="debezium", updated_at="at", sequence="n"), batch)
    assert dated.select(FLAGS, POSITION).rows() == [(Flag.SNAPSHOT, 9), (Flag.LOGGED, 9)]


def test_a_declared_sequence_is_no_position():
    assert {FLAGS, POSITION}.isdisjoint(accepted(decoder(sequence="n"), messages({"id": 1, "n": 4})).columns)


def test_a_files_row_is_marked_alike_as_a_message():
    table, batch = decoder({"state": "text", "team": "text"}), rows({"id": "1", "team": None})
    versions = accepted(table, batch)
    assert versions.select(FLAGS, MISSING).row(0) == (Flag.LOADED | Flag.UNDATED, "state")
    assert accepted(table, messages(*batch.values, headers=[load_headers(batch)])).equals(versions)


def test_a_first_version_under_a_changed_key_is_marked():
    created, moved = debezium("c", {"id": 2}), debezium("u", {"id": 2}, {"id": 1})
    batch = messages(created, created, moved, headers=[None, [(OLD_KEY_HEADER, b'{"id":1}')], None])
    flags = accepted(decoder(envelope="debezium"), batch)[FLAGS]
    assert [Flag.REKEYED in Flag(one) for one in flags] == [False, True, False, True]


def test_a_change_dated_after_its_message_takes_the_messages_time():
    table, stated = decoder(updated_at="at", epoch_unit="us"), [SENT + 5 * MINUTE, SENT + 6 * MINUTE]
    records = [{"id": "1", "at": str(at)} for at in stated]
    decoded = table.decode(messages(*records))
    assert decoded.versions.select(AT, STATED_AT).rows() == [(stated[0], None), (SENT, stated[1])]
    assert decoded.notes == [AHEAD_NOTE]
    assert accepted(table, rows(*records))[AT].to_list() == stated


def test_a_digest_tells_a_copy_from_another_change_where_no_position_does():
    first, other = (debezium("u", {"id": 1, "x": x}) for x in "ab")
    batch = messages(first, {**first, "ts_ms": 1}, other, debezium("u", {"id": 1}, lsn=1))
    one, copy, another, placed = accepted(decoder({"x": "text"}, envelope="debezium"), batch)[DIGEST]
    assert (one == copy != another, placed) == (True, None)


def test_a_field_that_a_schema_lacks_is_missing_unless_updates_are_partial():
    fields = dict.fromkeys(["empty", "gone", "who.name", "who.gone", "labels.any"], "text")
    columns = {"id": {}, "empty": {}, "who": {"fields": [{"field": "name"}]}, "labels": {"type": "map"}}
    event = debezium("u", {"id": 1, "empty": None, "who": None, "labels": {}})
    batch = messages(with_schema(event, **columns), event, with_schema(debezium("d", before={"id": 1}), **columns))
    decoded = decoder(fields, envelope="debezium").decode(batch)
    assert decoded.versions.select(MISSING, ABSENT).rows() == [("gone\x1fwho.gone",) * 2, (None, None), (None, None)]
    assert (decoded.rejected, decoded.notes) == ([], [missing_note("gone"), missing_note("who.gone")])
    assert MISSING not in accepted(decoder(fields, envelope="debezium", partial_updates=True), batch)


@pytest.mark.parametrize(
    ("type", "cell"),
    [("text", TOAST), ("decimal", TOAST), ("text", BYTES.hex()), ("list", f'["{TOAST}"]'), ("list", f"{{{TOAST}}}")],
)
def test_a_toast_placeholder_in_a_files_row_is_read_as_in_a_message(type, cell):
    table, batch = decoder({"x": type}), rows({"id": "1", "x": cell})
    versions = accepted(table, batch)
    assert versions.select("x", UNCHANGED).row(0) == (None, "x")
    assert accepted(table, messages(*batch.values, headers=[load_headers(batch)])).equals(versions)


def test_a_creation_in_a_file_misses_a_column_as_its_message_does_under_partial_updates():
    table, batch = decoder({"x": "text"}, partial_updates=True), rows({"id": "1", "__op": "c"})
    as_messages = messages(*batch.values, headers=[load_headers(batch)])
    assert accepted(table, batch)[MISSING].to_list() == accepted(table, as_messages)[MISSING].to_list() == ["x"]


@pytest.mark.parametrize("envelope", ["plain", "debezium"])
@pytest.mark.parametrize("operation", ["u", "r"])
def test_a_flattened_event_in_a_file_misses_a_column_as_its_message_does(envelope, operation):
    table = decoder({"x": "text"}, envelope=envelope)
    batch = rows({"id": "1", "__op": operation, "__source_ts_ms": str(SENT // 1000), "__lsn": "5"})
    as_messages = messages(*batch.values, headers=[load_headers(batch)])
    assert accepted(table, batch)[MISSING].to_list() == accepted(table, as_messages)[MISSING].to_list() == ["x"]
    assert MISSING not in accepted(table, messages(*batch.values, headers=[None]))


@pytest.mark.parametrize("prefix", ["__", "__source_"])
@pytest.mark.parametrize(
    "source",
    [{"file": "mysql-bin.000002", "pos": 90, "row": 1}, {"scn": "77"}, {"change_lsn": "00000027:00000758:0003"}],
)
def test_a_flattened_event_has_the_position_that_its_envelope_had(prefix, source):
    flat = {"id": 1, "__op": "u", **{prefix + name: value for name, value in source.items()}}
    batch = messages({"op": "u", "after": {"id": 1}, "source": source}, flat)
    enveloped, flattened = accepted(decoder({}, envelope="debezium"), batch)[POSITION]
    assert flattened == enveloped > 0


def test_each_message_keeps_its_own_headers_among_repeated_ones_and_through_the_archive():
    usual, rekeyed = [("task", b"\xff"), ("none", None)], [("task", b"\xff"), (OLD_KEY_HEADER, b"1")]
    headers = [usual, usual, None, rekeyed, rekeyed, [("note", OLD_KEY_HEADER.encode())], usual]
    batch = messages(*(debezium("c", {"id": id}) for id in range(len(headers))), headers=headers)
    restored = archived.messages_in(archived.frame_of(batch), loaded=False)
    assert list(restored.headers) == [pairs or [] for pairs in headers]
    for given in (batch, restored):
        flags = accepted(decoder(envelope="debezium"), given)[FLAGS]
        assert [at for at, flag in enumerate(flags) if flag & Flag.REKEYED] == [3, 4]
