"""A Protobuf schema for the mock registry, and messages in it, framed by Confluent's own code."""

from functools import cache

_TEAM = 'syntax = "proto3"; package desk; message Team { string name = 1; Team parent = 2; }'
_TICKET = """
syntax = "proto3";
package desk;
import "confluent/meta.proto";
import "confluent/type/decimal.proto";
import "google/protobuf/duration.proto";
import "google/protobuf/timestamp.proto";
import "google/protobuf/wrappers.proto";
import "google/type/date.proto";
import "desk/team.proto";

message Ticket {
  enum State { OPEN = 0; CLOSED = 1; }
  int64 id = 1;
  State state = 2;
  google.protobuf.Timestamp at = 3;
  google.protobuf.Duration took = 4;
  google.type.Date due = 5;
  confluent.type.Decimal cost = 6 [(confluent.field_meta) = {params: [{key: "scale", value: "2"}]}];
  float rate = 7;
  int32 count = 8;
  google.protobuf.Int32Value rank = 9;
  map<string, string> labels = 10;
  Team team = 11;
  repeated Team helpers = 12;
  optional string ssn = 13;
  repeated SizesEntry sizes = 14;
  message Note { int32 id = 1; }
  message SizesEntry { option map_entry = true; string key = 1; int32 value = 2; }
}
message Key { int64 id = 1; }
"""
_REFERENCE = {"name": "desk/team.proto", "subject": "team", "version": 7}

SCHEMAS = {
    1: {"schemaType": "PROTOBUF", "schema": _TICKET, "references": [_REFERENCE]},
    2: {"schemaType": "PROTOBUF", "schema": "message {"},
    "team/versions/7": {"schemaType": "PROTOBUF", "schema": _TEAM},
}


@cache
def _file():
    from scorestream.connectors.formats.protobuf_schemas import compiled

    return compiled(_TICKET, ((_REFERENCE["name"], _TEAM),))


def proto_message(name="Ticket", /, **fields):
    from confluent_kafka.schema_registry.common.protobuf import _create_index_array
    from confluent_kafka.schema_registry.serde import SchemaId
    from google.protobuf.message_factory import GetMessageClass

    kind = _file().pool.FindMessageTypeByName(f"desk.{name}")
    frame = SchemaId("PROTOBUF", 1, message_indexes=_create_index_array(kind)).id_to_bytes()
    return frame + GetMessageClass(kind)(**fields).SerializeToString()
