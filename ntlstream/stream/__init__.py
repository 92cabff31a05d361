"""From readings to rows, by event time."""
