"""One worker of a Kafka consumer group. Quix Streams moves the records and the state."""
