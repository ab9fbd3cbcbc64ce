"""All Kafka input and output. Agents read through `feed` and send through `producers`."""
