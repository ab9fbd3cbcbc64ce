"""What runs on one machine for trials and tests: the demo and a local Kafka."""
