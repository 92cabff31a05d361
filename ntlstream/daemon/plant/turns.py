"""Plants take turns to compute: threads that compete for the interpreter slow each other down."""

import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

LONGEST_SECONDS = 5.0


class Turns:
    """In order of asking. One that takes too long is passed over, as it may hang."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._queue: deque[threading.Event] = deque()  # the first has the turn
        self._given_at = 0.0

    @contextmanager
    def take(self) -> Iterator[None]:
        own = threading.Event()
        with self._lock:
            self._queue.append(own)
            if len(self._queue) == 1:
                self._give()
        while not own.wait(LONGEST_SECONDS):
            with self._lock:
                if not own.is_set() and time.monotonic() - self._given_at >= LONGEST_SECONDS:
                    self._queue.popleft()
                    self._give()
        try:
            yield
        finally:
            with self._lock:
                if self._queue and self._queue[0] is own:
                    self._queue.popleft()
                    self._give()

    def _give(self) -> None:
        if self._queue:
            self._given_at = time.monotonic()
            self._queue[0].set()
