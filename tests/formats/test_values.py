"""Infinite times, objects where one value belongs, Avro's unions, and renamed fields."""

from datetime import date, datetime
from decimal import Decimal

import pytest

from scorestream.connectors.formats import faults
from scorestream.engine.versions import ABSENT, AT, MISSING, POSITION, SEQUENCE, UNKNOWN
from tests.formats.feeding import MS, accepted, causes, debezium, decoder, events, messages, rows, with_schema

DRIVERS = (9223372036825200000, -9223372036832400000)
DAYS = [(2146033979, -2147472691), (-2147472692, -2147472691), (-622191234, -625821272)]
INFINITIES = [
    ("io.debezium.time.ZonedTimestamp", None, [("infinity", "-infinity"), ("Infinity", " -INFINITY")]),
    ("io.debezium.time.IsoTimestamp", None, [("+294247-01-10T04:00:25.2Z", "-290308-12-21T19:59:27.6Z")]),
    ("io.debezium.time.IsoDate", None, [("+5877611-06-21Z", "-5877611-06-22Z"), ("-5877611-06-21Z", "-infinity")]),
    ("io.debezium.time.Timestamp", "ms", [DRIVERS, (9223372036825200, -9223372036832400)]),
    ("io.debezium.time.MicroTimestamp", "us", [DRIVERS, (2**63 - 1, -(2**63))]),
    ("io.debezium.time.NanoTimestamp", "ns", [(2**63 - 1, -(2**63)), (-29575808000, 22375808000)]),
    ("org.apache.kafka.connect.data.Timestamp", "ms", [DRIVERS, (9223372036825200, -9223372036832400)]),
    ("io.debezium.time.Date", "days", DAYS),
    ("org.apache.kafka.connect.data.Date", "days", DAYS),
    ("a number of unknown unit", None, [DRIVERS, (2**63 - 1, -(2**63))]),
]


@pytest.mark.parametrize("zone", ["America/Lima", "Asia/Tokyo"])
@pytest.mark.parametrize(("logical", "unit", "pairs"), INFINITIES)
def test_the_infinities_are_the_last_and_first_times(logical, unit, pairs, zone):
    fields, column = {"at": "datetime", "on": "date"}, {"type": "int64", "name": logical}
    bare = [debezium("u", {"id": 1, "at": value, "on": value}) for pair in pairs for value in pair]
    wrapped = [with_schema(event, id={}, at=column, on=column) for event in bare]
    for batch, units in ((bare, unit and dict.fromkeys(fields, unit)), (wrapped, None)):
        versions = accepted(decoder(fields, envelope="debezium", timezone=zone, epoch_unit=units), messages(*batch))
        assert versions.select(*fields).rows() == [(datetime.max, date.max), (datetime.min, date.min)] * len(pairs)


@pytest.mark.parametrize("type", ["datetime", "date"])
@pytest.mark.parametrize("at", ["infinity", "-infinity", 2**63 - 1, -(2**63)])
def test_an_infinite_time_dates_no_change(type, at):
    decoded = decoder({"at": type}, updated_at="at", epoch_unit="ns").decode(messages({"id": 1, "at": at}))
    assert decoded.versions.is_empty()
    assert "an infinite time" in decoded.rejected[0].reason


@pytest.mark.parametrize("type", ["text", "integer", "decimal", "boolean", "datetime", "date", "duration"])
def test_an_object_or_array_is_not_one_value(type):
    values = [{"a": 1}, {}, [], [1], ["a"], [[1]], [{"a": 1}], [None], {"string": 5}, {"string": "a", "int": 1}]
    decoded = decoder({"x": type}).decode(messages(*({"id": 1, "x": value} for value in values)))
    assert decoded.versions.select("x", UNKNOWN).rows() == [(None, "x")] * len(values)
    assert [letter.counted and "not one value" in letter.reason for letter in decoded.rejected] == [True] * len(values)


def test_text_that_holds_json_stays_text_beside_objects():
    texts = ['{"a": 1}', "{}", "[]", "[1]", '{"string": "open"}', "[urgent] printer"]
    decoded = decoder({"x": "text"}).decode(messages(*({"id": 1, "x": x} for x in [*texts, {"a": 1}, [1]])))
    assert decoded.versions["x"].to_list() == [*texts, None, None]


def test_an_object_as_the_key_rejects_the_change():
    batch = messages(debezium("c", {"id": {"a": 1}}), debezium("d", before={"id": [1]}))
    decoded = decoder(envelope="debezium").decode(batch)
    assert (decoded.versions.height, causes(decoded)) == (0, [(0, faults.MISFIT), (1, faults.MISFIT)])


def test_keep_all_keeps_an_object_as_its_text():
    versions = accepted(decoder(keep="all"), messages({"id": 1, "a": {"b": 1}, "c": [1], "d": {"string": "x"}}))
    assert versions.select("a", "c", "d").row(0) == ('{"b": 1}', "[1]", "x")


@pytest.mark.parametrize(
    ("type", "union", "value"),
    [
        ("text", {"string": 'a "b"\\'}, 'a "b"\\'),
        ("text", {"com.acme.State": "OPEN"}, "OPEN"),
        ("text", {"null": None}, None),
        ("text", {"bytes": "\x04\xe2"}, "BOI="),
        ("integer", {"long": 2**63 - 1}, 2**63 - 1),
        ("decimal", {"double": 1.5}, Decimal("1.5")),
        ("decimal", {"io.debezium.data.VariableScaleDecimal": {"scale": 1, "value": "BOI="}}, 125),
        ("boolean", {"boolean": False}, False),
        ("list", {"array": ["a", {"string": "b"}, None]}, ["a", "b"]),
    ],
)
def test_an_avro_union_is_its_value(type, union, value):
    assert accepted(decoder({"x": type}), messages({"id": 1, "x": union}))["x"].to_list() == [value]


def test_unions_give_the_key_time_and_sequence():
    record = {"id": {"int": 1}, "at": {"long": MS}, "n": {"int": 3}, "who": {"acme.Person": {"name": {"string": "A"}}}}
    table = decoder({"who.name": "text"}, updated_at="at", sequence="n", epoch_unit="ms")
    assert events(accepted(table, messages(record)), AT, SEQUENCE, "who.name") == [("UPDATE", "1", MS * 1000, 3, "A")]


@pytest.mark.parametrize("name", ["shop.public.ticket.Value", "Value", "row"])
def test_unions_in_a_debezium_event(name):
    batch = messages(
        debezium("c", {name: {"id": 1, "x": "a"}}, ts_ms={"long": MS}, lsn={"long": 5}),
        debezium("d", before={name: {"id": 1}}, lsn={"long": 6}),
    )
    assert events(accepted(decoder({"x": "text"}, envelope="debezium"), batch), AT, POSITION, "x") == [
        ("CREATE", "1", MS * 1000, 5, "a"),
        ("DELETE", "1", MS * 1000, 6, None),
    ]


def test_a_member_that_a_path_names_is_no_union():
    batch = messages({"id": 1, "place": {"long": 4}, "state": {"string": "open"}})
    versions = accepted(decoder({"place.long": "integer", "state.string": "text"}), batch)
    assert versions.select("place.long", "state.string").row(0) == (4, "open")


@pytest.mark.parametrize("keep", [(), "all"])
def test_a_renamed_field_is_read_under_either_name(keep):
    table = decoder({"state": "text"}, renamed={"status": "state", "no": "id"}, keep=keep)
    old, new = {"id": "1", "state": "a"}, {"no": "1", "status": "b"}
    versions = accepted(table, messages(old, new, None, None, keys=[None, None, {"id": 1}, {"no": 1}]))
    assert events(versions, "state") == [("UPDATE", "1", "a"), ("UPDATE", "1", "b"), *[("TOMBSTONE", "1", None)] * 2]
    assert "status" not in versions
    for record, state in ((old, "a"), (new, "b")):
        versions = accepted(table, rows(record))
        assert (events(versions, "state"), ABSENT in versions) == ([("UPDATE", "1", state)], False)


def test_a_schema_speaks_of_a_renamed_field_under_either_name():
    day = {"type": "int32", "name": "org.apache.kafka.connect.data.Date"}
    batch = messages(*(with_schema({"id": 1, name: 19783}, id={}, **{name: day}) for name in ("due", "due_on", "x")))
    versions = accepted(decoder({"due": "date"}, renamed={"due_on": "due"}), batch)
    assert versions.select("due", MISSING).rows() == [(date(2024, 3, 1), None)] * 2 + [(None, "due")]


def test_renaming_an_object_renames_the_paths_through_it():
    table = decoder({"who.name": "text", "state": "text"}, renamed={"caller": "who", "status": "state"})
    assert accepted(table, messages({"id": 1, "caller": {"name": "A"}, "status": None}))["who.name"].to_list() == ["A"]
    assert table.never_seen() == {}


def test_a_partial_update_empties_a_field_under_its_upstream_name():
    table = decoder({"state": "text"}, renamed={"status": "state"}, partial_updates=True)
    assert accepted(table, messages({"id": 1, "status": None}, {"id": 1}))[ABSENT].to_list() == [None, "state"]
