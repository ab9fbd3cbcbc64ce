purpose: Spreads the scoring shards over the workers.
