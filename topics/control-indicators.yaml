purpose: Names the batches whose control indicators are to be evaluated.
feature: controls
partitions: 8
config:
  cleanup.policy: delete
  retention.ms: 86400000
access: [read, write]
key:
  description: The batch's number, as text.
  type: string
value:
  type: object
  required: [batch, stage]
  properties:
    batch: {type: integer, minimum: 1, description: The batch itself is in the store.}
    stage: {enum: [indicators, evidence]}
