import json
from datetime import date, datetime, timedelta
from decimal import Decimal

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scorestream.connectors.formats import faults
from scorestream.connectors.formats.decoder import Decoder
from scorestream.connectors.formats.values.fields import type_field
from scorestream.engine.versions import ABSENT, UNKNOWN
from scorestream.model.definitions.table import Table
from scorestream.model.expressions.tree import DTYPES
from tests.formats.feeding import accepted, decoder, messages, rows

TEN = datetime(2024, 3, 1, 10)
DMY, MDY, BERLIN = {"date_order": "dmy"}, {"date_order": "mdy"}, {"timezone": "Europe/Berlin"}
COMMA, POINT = {"decimal_mark": ","}, {"decimal_mark": "."}

READINGS = [
    ("datetime", {}, TEN, ["2024-03-01 10:00:00", "2024-03-01T10:00Z", "2024-03-01T11:00:00.000+01:00"]),
    ("datetime", {}, TEN, ["2024/3/1 10:00", " 2024-03-01 10:00:00 UTC ", "20240301T100000Z", "2024-03-01 05:00-05"]),
    ("datetime", {}, TEN, ["01/Mar/24 10:00 AM", "March 1st, 2024 at 10am", "1 March 2024, 10.00"]),
    ("datetime", {}, TEN, ["Fri, 01 Mar 2024 11:00:00 +0100", "Fri Mar  1 02:00:00 PST 2024", "2024-Mar-01 10:00"]),
    ("datetime", {}, TEN, ["2024-03-01T11:00+01:00[Europe/Berlin]", "2024-03-01 11:00 Europe/Berlin"]),
    ("datetime", {}, TEN, ["01-MAR-24 10.00.00.000000 AM", "Mar/1/2024 10:00", "01MAR2024:10:00:00"]),
    ("datetime", {}, datetime(2016, 2, 29, 0, 5), ["29/2/2016 00:05", "2/29/2016 12:05\u202fAM"]),
    ("datetime", {}, datetime(1999, 9, 30, 12, 5), ["30-Sept-99 12:05 p.m."]),
    ("datetime", {}, TEN.replace(microsecond=123456), ["2024-03-01T10:00:00.123456789Z", "2024-03-01 10:00:00,123456"]),
    (
        "datetime",
        DMY,
        TEN,
        ["1/3/2024 10:00", "01.03.2024 10:00:00", "1-3-24 10:00", "2024-03-01 10:00", "Mar 1 24 10:00"],
    ),
    ("datetime", MDY, TEN, ["3/1/2024 10:00", "03/01/24 10:00:00 AM", "01/Mar/24 10:00"]),
    ("datetime", {"date_order": "ymd"}, TEN, ["24/03/01 10:00", "24-Mar-01 10:00"]),
    ("datetime", BERLIN, TEN, ["2024-03-01 11:00:00", "1 Mar 2024 11:00", "2024-03-01T10:00:00Z"]),
    ("datetime", BERLIN, datetime(2024, 3, 31, 1, 30), ["2024-03-31 02:30:00", "31 Mar 2024 2:30"]),
    ("datetime", BERLIN, datetime(2024, 10, 27, 0, 30), ["2024-10-27 02:30:00", "27 Oct 2024 2:30"]),
    ("datetime", {"timezone": "America/Lima"}, datetime.max, ["9999-12-31 23:59:59", "31 Dec 9999 23:59"]),
    ("datetime", {"epoch_unit": "ms", **BERLIN}, TEN, ["1709287200000", "1709287200000.0", "2024-03-01 11:00"]),
    ("datetime", {"epoch_unit": {"x": "s"}}, TEN.replace(microsecond=250000), ["1709287200.25"]),
    ("date", BERLIN, TEN.date(), ["2024-03-01", "2024-03-01T23:30:00-08:00", "2024-03-01 00:00:00", "20240301"]),
    ("date", {"epoch_unit": "days"}, date(1969, 12, 31), ["-1"]),
    ("boolean", {}, True, ["true", "TRUE", "Yes", "y", "1", " t "]),
    ("boolean", {}, False, ["false", "False", "NO", "0", "off"]),
    ("integer", {}, 1234, ["1234", " +1234", "1234.0", "1,234", "1 234", "1'234", "1.234e3", "1,234.00", "1.234,00"]),
    ("integer", COMMA, 1000, ["1.000", "1000,00"]),
    ("integer", POINT, 1000, ["1,000", "1000.000"]),
    ("integer", {}, 2**63 - 1, ["9223372036854775807", "9,223,372,036,854,775,807"]),
    (
        "decimal",
        {},
        Decimal("-1234.5"),
        ["-1234.5", "-1,234.50", "-1.234,5", "-1234,5", "($1,234.50)", "\u22121 234,5 €"],
    ),
    ("decimal", {}, Decimal("0.125"), ["0,125", ".125", "1.25E-1"]),
    ("decimal", {}, Decimal(1234567), ["1,234,567", "1.234.567", "12,34,567"]),
    ("decimal", COMMA, Decimal("1.234"), ["1,234", "1.234e0"]),
    ("decimal", COMMA, Decimal(1234), ["1.234", "1234"]),
    ("duration", BERLIN, timedelta(seconds=137), ["1970-01-01 00:02:17", "137", "00:02:17", "PT2M17S", "2m17s"]),
    (
        "duration",
        {},
        timedelta(hours=26, minutes=5),
        ["26:05", "1 Day 2 Hours 5 Minutes", "1 day, 2:05:00", "1 02:05:00"],
    ),
    ("duration", {}, timedelta(hours=-1.5), ["-1.5h", "-PT1H30M", "-01:30", "-5400"]),
    ("duration", {}, timedelta(days=1, seconds=0.5), ["P0Y0M1DT0H0M0.5S", "1d 500ms"]),
    ("list", {}, ["a", "b"], ["a,b", "{a,b}", " a , b,,a", '["a", null, "b"]']),
    ("list", {}, ["[x] a"], ["[x] a"]),
    ("text", {"null_values": "?"}, None, ["", "?"]),
    ("integer", {"null_values": "n/a"}, None, ["", " ", "n/a"]),
    ("list", {}, None, ["", "[]", ","]),
]

REFUSALS = [
    ("datetime", {}, faults.AMBIGUOUS_DATE, "date_order", ["5/3/2016", "05.03.2016 10:00", "13/3/16"]),
    ("date", {}, faults.AMBIGUOUS_DATE, "date_order", ["5/3/2016", "5-3-16"]),
    ("datetime", DMY, faults.MISFIT, "date_order is dmy", ["2/29/2016 10:00", "30/2/2016"]),
    ("datetime", {}, faults.MISFIT, "not a datetime", ["2024-02-30", "2024-03-01 25:00:00", "2024-03-01 10", "soon"]),
    (
        "datetime",
        {},
        faults.MISFIT,
        "not a datetime",
        ["0000-00-00 00:00:00", "2024-03-01 10:00 IST", "1 Mar 24 13:00 PM"],
    ),
    ("datetime", {}, faults.NO_UNIT, "epoch_unit", ["1709287200000", "45352.5", "0"]),
    ("datetime", {"epoch_unit": "s"}, faults.MISFIT, "epoch_unit", ["1709287200000", "9" * 18]),
    ("decimal", {}, faults.AMBIGUOUS_NUMBER, "decimal_mark", ["1,234", "-12,500"]),
    ("integer", {}, faults.AMBIGUOUS_NUMBER, "decimal_mark", ["1,000", "1.000"]),
    ("decimal", COMMA, faults.MISFIT, "decimal_mark", ["1.5", "1,234.5"]),
    ("decimal", {}, faults.MISFIT, "not a decimal", ["NaN", "-", "1,2,3", "12%", "#DIV/0!", "1e40", "1 2"]),
    ("decimal", {}, faults.MISFIT, "scale", ["BOI=", "/tQ="]),
    ("integer", {}, faults.MISFIT, "not an integer", ["1.5", "1.234", "true", "9223372036854775808", "3 - Moderate"]),
    ("boolean", {}, faults.MISFIT, "not a boolean", ["2", "maybe"]),
    ("duration", {}, faults.MISFIT, "not a duration", ["P1M", "P", "2024-03-01 10:00:00", "1:75", "9" * 25]),
    ("list", {}, faults.MISFIT, "not a list", ['["a", b]']),
]


@pytest.mark.parametrize(("type", "table", "value", "spellings"), READINGS)
def test_spellings_read_alike_alone_and_together(type, table, value, spellings):
    records = [{"id": "1", "x": spelling} for spelling in spellings]
    reader = decoder({"x": type}, **table)
    for batch in (rows(*records), *(messages(record) for record in records)):
        column = accepted(reader, batch)["x"]
        assert (column.to_list(), column.dtype) == ([value] * len(column), DTYPES[type])


@pytest.mark.parametrize(("type", "table", "cause", "words", "spellings"), REFUSALS)
def test_a_misfit_is_unknown_and_its_change_counts(type, table, cause, words, spellings):
    records = [{"id": "1", "x": spelling} for spelling in spellings]
    decoded = decoder({"x": type}, **table).decode(rows(*records, {"id": "2", "x": None}))
    unknown = [(None, "x", "x")] * len(spellings)
    assert decoded.versions.select("x", UNKNOWN, ABSENT).rows() == [*unknown, (None, None, None)]
    letters = [(letter.cause, words in letter.reason, letter.counted) for letter in decoded.rejected]
    assert letters == [(cause, True, True)] * len(spellings)


def test_a_field_that_nothing_reads_is_never_a_fault():
    table = Table(key="id", fields={"x": "integer", "y": "date"})
    versions = accepted(Decoder(table, table.fields, used=["y"]), messages({"id": 1, "x": "n/a"}))
    assert versions.select("x", UNKNOWN, ABSENT).rows() == [(None, "x", "x")]


@pytest.mark.parametrize("field", ["id", "at", "n"])
def test_a_bad_key_time_or_sequence_rejects_the_change(field):
    table = Table(key="id", updated_at="at", sequence="n", fields={"id": "integer"})
    decoded = Decoder(table, {}, used=()).decode(messages({"id": 1, "at": "2024-03-01", "n": 1, field: "n/a"}))
    assert decoded.versions.is_empty()
    assert [(letter.cause, letter.counted) for letter in decoded.rejected] == [(faults.MISFIT, False)]


def test_json_numbers_are_not_read_by_the_decimal_mark():
    batch = messages(b'{"id":1,"x":1.234}', b'{"id":1,"x":"1.234"}', b'{"id":1,"x":1.5e3}')
    assert accepted(decoder({"x": "decimal"}, **COMMA), batch)["x"].to_list() == [Decimal("1.234"), 1234, 1500]


def test_long_json_numbers_keep_their_digits():
    digits = "12345678901234567890.0123456789"
    batch = messages(
        b'{"id":12345678901234567890123,"note":"\\"x\\":%b,","x" : -%b}' % (digits.encode(), digits.encode())
    )
    [row] = accepted(decoder({"x": "decimal", "note": "text"}), batch).to_dicts()
    assert (row["id"], row["note"], row["x"]) == ("12345678901234567890123", f'"x":{digits},', Decimal("-" + digits))


def test_a_series_is_typed_with_a_mask_of_misfits():
    values, misfits = type_field(pl.Series(["1", "", "x", None]), Table(key="id"), "n", "integer")
    assert (values.to_list(), misfits.to_list()) == ([1, None, None, None], [False, False, True, False])


SAMPLES = [
    "2024-03-01",
    "2024-03-01 10:00:00",
    "2024-03-01T10:00:00.123Z",
    "2024-03-01T10:00:00+01:00",
    "01/03/2024 10:00",
]


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    st.sampled_from(SAMPLES),
    st.lists(st.tuples(st.integers(0, 24), st.sampled_from([*"01369-+:. T/", ""])), max_size=40),
)
def test_a_time_is_read_the_same_whatever_comes_before_it(sample, edits):
    cells = [sample[:at] + new + sample[at + 1 :] for at, new in edits]
    table = Table(key="id", **DMY, **BERLIN)
    after = [type_field(pl.Series([first, *cells]), table, "x", "datetime")[0][1:] for first in (sample, "1 Mar 2024")]
    assert list(zip(cells, after[0], strict=True)) == list(zip(cells, after[1], strict=True))


@pytest.mark.parametrize(
    ("field", "first", "then", "vanished"),
    [
        ("state", {"state": "open"}, {"ticket_state": "open"}, True),
        ("state", {"state": "open"}, {"changed": "state"}, True),
        ("state", {"state": "open"}, {"note": '{"state": "open"}'}, True),
        ("state", {"state": "open"}, {"state": None}, False),
        ("año", {"año": "1"}, {"año": None}, False),
        ("who.name", {"who": {"name": "Ann"}}, {"who": {"nickname": "Ann"}}, True),
        ("who.name", {"who": {"name": "Ann"}}, {"who": {"name": None}}, False),
        ("who.name", {"who": {"name": "Ann"}}, {"who": None}, False),
        ("who.name", {"who.name": "Ann"}, {"who.name": None}, False),
    ],
)
def test_a_field_has_vanished_only_if_no_member_stands_for_it(field, first, then, vanished):
    values = [json.dumps({"id": 1, **members}).encode() for members in (first, then)]
    decoded = decoder({field: "text"}).decode(messages(b"\xff" * 20, *values))
    assert decoded.presence[field].vanished is vanished


@pytest.mark.parametrize(
    ("envelope", "field", "nest", "around"),
    [
        ("debezium", "name", "after", {"op": "u", "source": {"name": "shop", "ts_ms": 1}}),
        ("debezium", "query", "after", {"op": "u", "source": {"ts_ms": 1, "query": None}}),
        ("debezium", "source", "after", {"op": "u", "source": {"ts_ms": 1}}),
        ("maxwell", "type", "data", {"type": "update", "ts": 1, "database": "shop"}),
    ],
)
def test_a_member_of_the_envelope_does_not_stand_for_a_field_of_its_name(envelope, field, nest, around):
    for then, vanished in (({}, True), ({field: None}, False)):
        batch = messages(*({nest: {"id": 1, **row}} | around for row in ({field: "a"}, then)))
        assert decoder({field: "text"}, envelope=envelope).decode(batch).presence[field].vanished is vanished


def test_a_field_that_is_always_null_is_seen_behind_a_longer_name():
    table = decoder({"state": "text"})
    table.decode(messages(*[{"id": 1, "old_state": "new"}] * 3, {"id": 1, "state": None}))
    assert table.never_seen() == {}
