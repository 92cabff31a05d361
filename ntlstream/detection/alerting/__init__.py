"""From scores to alerts."""
