"""One plant as it runs: its worker thread, its trainer and its model."""
