"""Several workers that share a fleet through a Kafka consumer group.

Timers here use the machine's own clock, since they have to keep pace with the broker's timeouts.
"""
