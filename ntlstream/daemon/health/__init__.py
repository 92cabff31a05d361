"""Whether the monitor itself works, and the alerts when it does not."""
