"""Plants take turns to compute: threads that compete for the interpreter slow each other down."""

import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

from ntlstream.system.clock import Clock

LONGEST_SECONDS = 5.0


class Turns:
    """A first-come, first-served lock. A holder that takes too long loses it, as it may be hung."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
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
        while not self._clock.wait_blocking(own, LONGEST_SECONDS):
            with self._lock:
                held_for = self._clock.monotonic() - self._given_at
                if not own.is_set() and held_for >= LONGEST_SECONDS:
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
            self._given_at = self._clock.monotonic()
            self._queue[0].set()
