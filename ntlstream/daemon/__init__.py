"""Everything that runs the monitor as a service: threads, timers, signals and logs."""
