"""What happened in a span, for the next shift or the week's meeting: the console's and `report`."""
