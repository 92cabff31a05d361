"""Receives from an MQTT broker into the inbox. Start at receiver.py."""
