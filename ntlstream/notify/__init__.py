"""Carries alerts from the outbox to the channels."""
