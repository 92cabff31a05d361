"""Receives from an OPC UA server into the inbox, and never writes to it. Start at receiver.py."""
