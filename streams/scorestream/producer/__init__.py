"""The Kafka producer that counts what it delivers, and the reports that carry the counts."""
