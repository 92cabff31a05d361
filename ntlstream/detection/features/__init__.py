"""From raw rows to what the detectors read."""
