"""A schema that the registry gave once is read from the store from then on."""

import pytest

from scorestream.connectors.formats.batches import Rejected
from scorestream.features.cleaner.forgetting import forget
from scorestream.pipeline.ingest.intake import decoder_for
from scorestream.storage import dead_letters, generations, inputs, message_schemas, streams
from tests.formats.feeding import causes, events, messages
from tests.support.desk import Desk
from tests.support.registry import avro_message, framed, record, schema_registry

pytest.importorskip("fastavro")

DEFINITIONS = """
tables:
  ticket: {key: id, keep: [team.title]}
"""
TEAM = record("Team", title="string")
ENTRIES = {
    1: {"schema": record("Row", id="int", team="Team"), "references": [{"name": "Team", "subject": "t", "version": 7}]},
    "t/versions/7": {"schema": TEAM},
    2: {"schema": {"properties": {"id": {}}}, "schemaType": "JSON"},
}


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_messages_are_read_again_and_erased_without_the_registry(database, request, tmp_path, monkeypatch):
    url = request.getfixturevalue("postgres_url") if database == "postgresql" else None
    avro = avro_message(1, record("Row", id="int", team=TEAM), {"id": 1, "team": {"title": "desk"}})
    batch = messages(avro, framed(2, b'{"id":2}'), framed(3, b""))

    def check(store):
        decoded = decoder_for(desk.definitions, stream, store).decode(batch)
        assert events(decoded.versions, "team.title") == [("UPDATE", "1", "desk"), ("UPDATE", "2", None)]
        assert causes(decoded) == [(2, "unreadable schema")]

    with Desk(tmp_path, DEFINITIONS, url) as desk:
        desk.collect()
        with schema_registry(ENTRIES) as variables, monkeypatch.context() as patch, desk.store.read() as connection:
            stream = streams.find(connection, generations.served(connection).streams["ticket"])
            for name, value in variables.items():
                patch.setenv(name, value)
            check(desk.store)
        check(desk.store)
        with desk.store.write() as connection:
            assert message_schemas.every(connection).keys() == {"1", "2"}
            check(connection)
            origin = inputs.register(connection, "topic", "topic", 0, 0).id
            dead_letters.add(connection, "ticket", [Rejected(origin, 0, 0, "no time", "", avro)], 0)
        assert [forget(desk.store, desk.clock, "ticket", [key]).dead_letters for key in "21"] == [0, 1]
