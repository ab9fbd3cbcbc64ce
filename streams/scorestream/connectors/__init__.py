"""Where changes come from: Kafka, files, and the formats of their messages."""
