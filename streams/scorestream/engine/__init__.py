"""Turns versions into deltas, and deltas into scores. It is pure: no Kafka, SQL, clock or metrics."""
