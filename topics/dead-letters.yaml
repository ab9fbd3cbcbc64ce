purpose: Messages that could not be read, with their original bytes and the reason.
partitions: 1
config:
  cleanup.policy: compact
  max.compaction.lag.ms: 86400000  # so that what was erased is gone within a day
access: [write]
key:
  description: TABLE/LOG/OFFSET/PART, as text, by the first name that the table had. A dead letter that is sent twice is compacted to one.
  type: string
value:
  description: >-
    The original bytes, less any excluded fields, in parts of 800,000. They need not be JSON, or even text. A tombstone,
    without headers, once the store no longer has the letter.
headers:
  table: The table that the message was read for.
  topic: The topic that held it.
  partition: Its partition, in decimal digits.
  cluster: The topic's cluster, unless that is the default one.
  file: In place of topic and partition, the file that held it.
  offset: Its offset, or its line in the file, in decimal digits.
  time: The message's time, in milliseconds since 1970 UTC.
  cause: The kind of fault, the same for all messages that fail alike.
  reason: What is wrong with this message.
  part: Which part of the value this is, from 0.
  parts: How many parts there are.
  tombstone: Present if the original had no value.
  key: The original key, if any. Only with part 0.
  header.NAME: Each original header. Only with part 0.
  omitted: Present if the original key and headers are left out, for being over 100,000 bytes. The store has them.
