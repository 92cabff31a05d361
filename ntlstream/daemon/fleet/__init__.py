"""Many plants in one process, and many such processes in one Kafka consumer group."""
