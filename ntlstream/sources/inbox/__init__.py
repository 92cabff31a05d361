"""What the sources share whose servers cannot replay: a log on disk, its writer and its reader."""
