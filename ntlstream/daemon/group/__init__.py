"""Several workers that share a fleet through a Kafka consumer group."""
