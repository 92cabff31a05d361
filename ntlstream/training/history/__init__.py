"""Which rows are learned from, and what is known about them."""
