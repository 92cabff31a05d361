"""Plants take turns to compute: threads that compete for the interpreter slow each other down."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

LONGEST_SECONDS = 5.0


class Turns:
    """One that takes too long is no longer waited for, so a plant that hangs stops no other."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._taken_at = time.monotonic()

    @contextmanager
    def take(self) -> Iterator[None]:
        taken = self._lock.acquire(blocking=False)
        while not taken and time.monotonic() - self._taken_at < LONGEST_SECONDS:
            taken = self._lock.acquire(timeout=LONGEST_SECONDS)
        if taken:
            self._taken_at = time.monotonic()
        try:
            yield
        finally:
            if taken:
                self._lock.release()
