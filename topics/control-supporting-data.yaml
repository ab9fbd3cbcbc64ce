purpose: Names the batches whose results are to update controls, risks and issues.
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
    stage: {enum: [supporting-data, evidence]}
