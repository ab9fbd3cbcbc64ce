"""Feeds and files of other shapes are scored, rebuilt from the archive, narrowed and erased like any."""

import json
from types import SimpleNamespace

import pytest

from scorestream.storage.erasures import Erased
from tests.support.protobuf import SCHEMAS, proto_message
from tests.support.registry import schema_registry

SECRET = "078-05-1120"
MS = 1772355600000  # 2026-03-01 09:00
AT = "2026-03-01T09:00:00Z"


def row(id):
    return {"id": id, "at": AT, "cost": 1, "meta": json.dumps({"fee": 5, "ssn": SECRET})}


def salesforce(id):
    return {"ChangeEventHeader": {"recordIds": [id], "changeType": "CREATE", "commitTimestamp": MS}} | row(None)


def mongodb(id):
    return {"op": "c", "source": {"ts_ms": MS}, "after": json.dumps(row(None) | {"_id": {"$oid": id}})}


def dumped(id):
    value = {name: value for name, value in row(id).items() if name != "id"}
    return {"topic": "t", "partition": 0, "offset": 0, "ts": MS, "key": id, "payload": json.dumps(value)}


FEEDS = {
    "key: id, envelope: {row: body, time: sent}": lambda id: {"body": json.dumps(row(id)), "sent": AT},
    "key: id, envelope: dms": lambda id: {"data": row(id), "metadata": {"operation": "insert", "timestamp": AT}},
    "key: Id, envelope: salesforce": salesforce,
    "key: _id, envelope: debezium": mongodb,
    "key: id": dumped,
    "key: id, updated_at: at": lambda id: {"total": 2, "issues": [row(id)]},
}


@pytest.mark.parametrize("table", FEEDS)
def test_a_feed_through_the_archive(folder, table):
    folder.define(f"{table}, fields: {{cost: decimal}}")
    folder.collect("\n".join(json.dumps(FEEDS[table](id)) for id in ("kept", "erased")), name="feed.jsonl")
    assert folder.scores("cost") == ["2"]
    folder.define(f"{table}, fields: {{meta.fee: decimal}}, exclude: meta.ssn", value="meta.fee")
    folder.run("clean", "--forget", "t", "erased")
    folder.run("recollect")
    assert folder.scores("cost") == ["5"]
    assert "kept" in folder.archived() and "erased" not in folder.archived() and SECRET not in folder.archived()


def test_a_files_spelling_is_read_anew_from_the_archive(folder):
    table = "key: id, updated_at: at, fields: {took: duration, tags: list, due: date}"
    value = "\"CASE WHEN 'b' IN tags AND due IS NOT NULL THEN hours(took) END\""
    folder.define(table, value=value)
    folder.collect("id,at,took,tags,due | 1,46082.5,1w 1d,a; b,02/abr/26")
    folder.define(f"{table}, locale: es, list_separator: ';', hours_a_day: 8", value=value)
    folder.run("recollect")
    assert folder.scores("cost") == ["48"]


def test_protobuf_is_rebuilt_narrowed_and_erased_without_its_registry(folder):
    pytest.importorskip("grpc_tools")
    values = [proto_message(id=id, count=1, rate=5, ssn=SECRET, team={"name": f"team {id}"}) for id in (1, 2)]
    values.append(proto_message(id=2, rate=float("nan"), team={"name": "team 2"}))
    lines = (
        {"topic": "t", "partition": 0, "offset": 0, "ts": MS, "payload": value.decode(errors="surrogateescape")}
        for value in values
    )
    folder.define("key: id, fields: {count: integer}", value="count")
    with schema_registry(SCHEMAS) as variables, pytest.MonkeyPatch.context() as patch:
        for name, value in variables.items():
            patch.setenv(name, value)
        folder.collect("\n".join(map(json.dumps, lines)), name="feed.jsonl")
    assert folder.scores("cost") == ["1"] and SECRET in folder.archived()
    folder.define("key: id, fields: {rate: decimal}, exclude: ssn", value="rate")
    folder.run("clean", "--forget", "t", "2")
    folder.run("recollect")
    assert folder.scores("cost") == ["5"]
    assert "team 1" in folder.archived() and "team 2" not in folder.archived() and SECRET not in folder.archived()


@pytest.mark.parametrize(
    ("envelope", "field", "message"),
    [
        ("salesforce", "Id", salesforce),
        ("debezium", "_id", mongodb),
        ("cockroach", "id", lambda id: {"after": None, "key": [id]}),
        ({"row": "body"}, "id", lambda id: {"body": json.dumps(row(id))}),
    ],
)
def test_erasure_finds_a_dead_letter_that_is_cut_short(envelope, field, message):
    erased = Erased(SimpleNamespace(reading={"envelope": envelope}), {(field,): {"erased"}})
    assert [erased.named_in(None, json.dumps(message(id)).encode()[:-1]) for id in ("erased", "kept")] == [True, False]
