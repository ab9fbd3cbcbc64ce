import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scorestream.connectors.formats import faults
from scorestream.connectors.formats.batches import Rejected
from scorestream.engine.versions import AT, OFFSET
from tests.formats.feeding import MS, SENT, accepted, causes, debezium, decoder, instant, messages, rows

NOT_OBJECTS = [
    *(b"", b" \n", b"null", b"[1]", b"3", b"text", b"{", b'{"id":"\xff"}', b'{"id":"a\nb"}', b'{"id":NaN}'),
    *(b'{"id":1}{"id":2}', b'{"id":1}\n{"id":2}', b'{"id":1},{"id":2}', b'{"id":1,"a":%b}' % (b"9" * 50)),
    *(b'{"schema":{"type":"struct"},"payload":{"id":', b'{"payload":[}'),
]


@pytest.mark.parametrize("envelope", ["plain", "debezium", "maxwell", "canal", "goldengate", "servicenow", "sys_audit"])
def test_bad_messages_shift_no_row(envelope):
    values = [value for n, bad in enumerate(NOT_OBJECTS) for value in (bad, {"id": 2 * n + 1})]
    decoded = decoder(envelope=envelope).decode(messages(*values))
    assert causes(decoded) == [(offset, faults.NOT_JSON) for offset in range(0, len(values), 2)]
    assert decoded.versions.select(OFFSET, "id").rows() == [(n, str(n)) for n in range(1, len(values), 2)]


@pytest.mark.parametrize("bad", NOT_OBJECTS)
def test_a_batch_of_one_bad_message(bad):
    decoded = decoder().decode(messages(bad))
    assert (decoded.versions.height, causes(decoded)) == (0, [(0, faults.NOT_JSON)])


def test_a_bad_message_far_into_a_batch():
    values = [b"{" if n in (4096, 9000) else {"id": n} for n in range(9001)]
    decoded = decoder().decode(messages(*values))
    assert [rejected.offset for rejected in decoded.rejected] == [4096, 9000]
    assert decoded.versions["id"].to_list() == [str(offset) for offset in decoded.versions[OFFSET]]


def test_space_and_a_byte_order_mark_do_no_harm():
    batch = messages(b'\xef\xbb\xbf{"id":0}', b'\r\n {\r\n "id": 1\r\n}\r\n', b'{"id":2,"cut":"\\ud83d"}', b"{")
    assert decoder().decode(batch).versions["id"].to_list() == ["0", "1", "2"]


def test_a_reject_keeps_its_message():
    batch = messages(b'{"id": 1, "n": "\\u001b[2J"}', keys=[b"k"], headers=[[("h", b"v")]])
    reason = "n is '\\x1b[2J', which is not an integer"
    assert decoder({"n": "integer"}).decode(batch).rejected == [
        Rejected(1, 0, SENT, faults.MISFIT, reason, batch.values[0], b"k", [("h", b"v")], counted=True)
    ]


def test_a_rejected_row_can_be_tried_again_as_a_message():
    [rejected] = decoder(updated_at="at").decode(rows({"id": "1", "at": "5/3/2016"})).rejected
    assert rejected.cause in faults.AMBIGUOUS
    assert accepted(decoder(updated_at="at", date_order="dmy"), messages(rejected.value))[AT][0] == instant(
        "2016-03-05"
    )


def test_limits_on_size_and_depth():
    def nested(depth):
        return b'{"id":1,"a":%b}' % (b"[" * (depth - 1) + b"]" * (depth - 1))

    large = {"id": 1, "a": "x" * faults.MAX_BYTES}
    decoded = decoder({"a": "list"}).decode(
        messages(large, nested(faults.MAX_DEPTH + 1), nested(10**6), nested(faults.MAX_DEPTH))
    )
    assert decoded.versions[OFFSET].to_list() == [3]
    assert "limit is 16,777,216" in decoded.rejected[0].reason
    assert [rejected.reason for rejected in decoded.rejected[1:]] == ["it is nested more than 1024 levels deep"] * 2


def test_a_change_needs_a_plausible_time():
    times = ["2025-01-01 14:00", "2205-01-01 00:00", "", "1999-01-01"]
    decoded = decoder({"due": "date"}, updated_at="at").decode(
        messages(*({"id": 1, "at": at, "due": "9999-12-31"} for at in times))
    )
    assert causes(decoded) == [(1, faults.FUTURE), (2, faults.NO_TIME)]


def test_an_envelopes_time_is_checked_too():
    batch = messages(debezium("t", ts_ms=MS * 10), debezium("c", {"id": 1}, ts_ms="soon"), debezium("c", {"id": 1}))
    decoded = decoder(envelope="debezium", updated_at="at").decode(batch)
    assert causes(decoded) == [(0, faults.FUTURE), (1, faults.MISFIT)]
    assert decoded.versions[AT].to_list() == [MS * 1000]


NAMES = "id a b value link scale op after before source ts_ms data old type es op_type schema payload fields __deleted"
WORDS = st.sampled_from(["", "1", "c", "d", "UPDATE", "update", "U", "BOI=", '{"', "[", "2024-03-01", "struct"])
OBJECTS = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63) | st.floats() | WORDS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(NAMES.split()), inner, max_size=4),
    max_leaves=8,
)


@pytest.mark.parametrize("envelope", ["plain", "debezium", "maxwell", "canal", "goldengate", "sys_audit"])
@settings(max_examples=10, derandomize=True, deadline=None)
@given(
    st.lists(
        st.dictionaries(st.sampled_from(NAMES.split()), OBJECTS, max_size=6).map(lambda d: {**d, "id": 1}), max_size=5
    ),
    st.sampled_from(["text", "integer", "decimal", "boolean", "date", "datetime", "duration", "list"]),
)
def test_a_message_fares_the_same_alone_as_in_a_batch(envelope, values, type):
    table = decoder({"a": type, "a.b": "text", "b": type}, envelope=envelope)

    def outcome(*values):
        decoded = table.decode(messages(*map(orjson.dumps, values)))
        return decoded.versions.select("id", "a", "a.b", "b").rows() + [r.reason for r in decoded.rejected]

    assert sorted(map(repr, outcome(*values))) == sorted(repr(item) for value in values for item in outcome(value))
