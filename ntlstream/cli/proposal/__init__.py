"""Settings that follow from the data, for `init` and `inspect`."""
