"""Anomaly alerts for an industrial plant's sensor streams."""
