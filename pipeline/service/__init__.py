"""The service: Kafka and gRPC in front of one `Analyzer`."""
