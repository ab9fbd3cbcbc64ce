"""Versions in, signed entries out. Pure: no Kafka, SQL, clock or metrics."""
