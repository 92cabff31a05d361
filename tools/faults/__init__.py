"""Puts the real daemon through faults against a real broker. See docs/faults.md."""
