purpose: The statistics of each producer and consumer for each finished UTC hour, sent again if they change.
partitions: 1
config:
  cleanup.policy: compact
access: [write]
key:
  description: The role, type, table, id, domain, topic and collection time, as a JSON array.
  type: array
  items: {type: string}
value:
  type: object
  required: [role, number, type, table, id, domain, topic, collection_time, revision, messages, bytes]
  properties:
    role: {enum: [producer, consumer]}
    number: {type: integer}
    type: {type: string}
    table: {type: string}
    id: {type: string}
    domain: {type: string}
    topic: {type: string}
    collection_time: {type: string, format: date-time, description: The start of the hour.}
    revision: {type: integer, description: Of messages with one key the highest is the present one.}
    messages: {type: integer}
    bytes: {type: integer}
    failed: {type: integer}
    aborted: {type: integer}
    lag: {type: [integer, "null"], description: A consumer's unread messages at its last report in the hour.}
    catch_up_seconds: {type: [number, "null"]}
