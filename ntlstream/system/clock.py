"""The wall clock. People and channels live by it; rows and models live by event time."""

import time


def now() -> int:
    return time.time_ns() // 1000
