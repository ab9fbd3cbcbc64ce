purpose: Names the batches whose evidence is to be sampled.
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
    stage: {enum: [evidence]}
