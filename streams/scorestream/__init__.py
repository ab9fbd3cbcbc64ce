"""Live indicator scores from record changes on Kafka."""
