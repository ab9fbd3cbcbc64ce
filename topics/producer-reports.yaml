purpose: Each process's running totals of what it produced or consumed, by topic and UTC hour.
partitions: 1
config:
  cleanup.policy: compact,delete
  retention.ms: 2592000000
  segment.ms: 3600000  # the open segment is never compacted
access: [read, write]
key:
  description: PROCESS/TOPIC/HOUR, as text. A report replaces those with the same key and a lower sequence.
  type: string
value:
  type: object
  required: [role, identity, process, sequence, at, topic, hour, totals]
  properties:
    role: {enum: [producer, consumer]}
    identity:
      type: object
      required: [type, table, id, domain]
      properties:
        type: {type: string, pattern: "^(ACTION|SCRIPT_ACTION|SCRIPT|SYSTEM)_V[1-9][0-9]{0,3}$"}
        table: {type: string, maxLength: 255}
        id: {type: string, maxLength: 255, description: For a consumer its group.}
        domain: {type: string, maxLength: 255}
    process: {type: string, pattern: "^[A-Za-z0-9._-]{1,249}$", description: Random; new for each producer object.}
    sequence: {type: integer, minimum: 0, description: Rises with each round of reports of the process.}
    at: {type: integer, description: When it was written; microseconds since 1970 UTC.}
    topic: {type: string, pattern: "^[A-Za-z0-9._-]{1,249}$"}
    hour: {type: integer, multipleOf: 3600000000, description: The start of the hour; microseconds since 1970 UTC.}
    totals:
      type: object
      properties:
        messages: {type: integer, minimum: 0}
        bytes: {type: integer, minimum: 0, description: "Of keys, values, and the names and values of headers."}
        failed: {type: integer, minimum: 0}
        aborted: {type: integer, minimum: 0}
        lag:
          description: A consumer's unread messages, by partition.
          type: object
          additionalProperties: {type: integer, minimum: 0}
        catch_up_seconds: {type: [number, "null"], minimum: 0}
