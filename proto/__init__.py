"""The gRPC API and the Kafka messages."""
