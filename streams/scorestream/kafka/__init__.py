"""Only the documented name `scorestream.kafka.broker.LocalBroker`. The Kafka clients are in `connectors/kafka`."""
