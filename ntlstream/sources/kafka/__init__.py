"""Readings from Kafka topics."""
