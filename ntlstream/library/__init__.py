"""The thesis's methods as estimators, on the daemon's models, losses and training loop."""
