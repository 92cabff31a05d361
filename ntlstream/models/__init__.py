"""The networks and losses of the thesis, in plain torch. They know nothing of plants."""
