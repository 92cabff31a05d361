"""Takes a group of workers through a kill and a freeze: `python -m tools.fleet`."""
