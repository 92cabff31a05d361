"""The shell around the monitor: threads, timers, signals and logs."""
