"""All Kafka input and output."""
