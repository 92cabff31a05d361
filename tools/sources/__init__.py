"""Real MQTT and OPC UA servers on loopback, and the long runs against them."""
