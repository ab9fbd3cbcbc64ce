purpose: Carries no data. Its partitions spread the scoring shards over the workers that share a PostgreSQL store.
partitions: 16
exact_partitions: true
config:
  cleanup.policy: delete
access: [read]
key: {type: "null"}
value: {type: "null"}
