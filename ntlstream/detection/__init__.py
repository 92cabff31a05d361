"""From rows to scores and from scores to alerts, in plain numpy."""
