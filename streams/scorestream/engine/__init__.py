"""Versions in, signed deltas out. Pure: no Kafka, SQL, clock or metrics."""
