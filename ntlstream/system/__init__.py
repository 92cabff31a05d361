"""What any daemon needs of its machine: the clock, threads, retries and durable files."""
