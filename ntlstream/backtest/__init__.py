"""The live pipeline over a recording, and how well it did."""
