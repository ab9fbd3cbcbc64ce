purpose: Says which store the other topics and the groups belong to.
partitions: 1
config:
  cleanup.policy: delete
  retention.ms: -1
access: [read, write]
key: {type: "null"}
value:
  description: A store's claim. The last one with take_over holds, or else the first.
  type: object
  required: [store, location, take_over]
  properties:
    store: {type: string, description: The store's identity.}
    location: {type: string, description: "Where the store is, for people. It holds no password."}
    take_over: {type: boolean}
