purpose: Messages that could not be read, with their original bytes and the reason.
partitions: 1
config:
  cleanup.policy: compact
  max.message.bytes: 8388608
access: [write]
key:
  description: Where the message came from, as text. A dead letter that is sent twice is compacted to one.
  type: string
value:
  description: The original bytes, unchanged. They need not be JSON, or even text.
headers:
  table: The table that the message was read for.
  topic: The topic that held it.
  partition: Its partition, in decimal digits.
  offset: Its offset, in decimal digits.
  cause: The kind of fault, the same for all messages that fail alike.
  reason: What is wrong with this message.
