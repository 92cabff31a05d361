"""The daemon's HTTP side: the JSON API, the pages that use it, probes and metrics."""
