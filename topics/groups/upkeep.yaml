purpose: Chooses the one worker that does the upkeep, as the holder of the first partition of the shards topic.
