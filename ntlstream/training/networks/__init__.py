"""Trains the networks of the suite and weighs them."""
