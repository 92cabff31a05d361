"""Where readings come from: Kafka, files and the simulator. Start at source.py and intake.py."""
