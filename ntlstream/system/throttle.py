"""Lets something happen at most once in a while: a repeated log line, a poll, a save."""

import math
from collections.abc import Hashable

from ntlstream.system.clock import SYSTEM_CLOCK, Clock


class Throttle:
    """Allows each key once in `seconds`, the first time at once. One thing alone needs no key."""

    def __init__(self, seconds: float, clock: Clock = SYSTEM_CLOCK) -> None:
        self._seconds, self._clock = seconds, clock
        self._allowed_at: dict[Hashable, float] = {}

    def allow(self, key: Hashable = None) -> bool:
        """Whether it may happen now. If so, the next interval starts."""
        if allowed := self.ready(key):
            self.hold(key)
        return allowed

    def ready(self, key: Hashable = None) -> bool:
        """Whether it may happen now. For what counts only if it succeeds, followed by `hold`."""
        return self._clock.monotonic() - self._allowed_at.get(key, -math.inf) >= self._seconds

    def hold(self, key: Hashable = None) -> None:
        """Starts the interval anew, as if it had just happened."""
        self._allowed_at[key] = self._clock.monotonic()

    def release(self, key: Hashable = None) -> None:
        """Allows the next one at once."""
        self._allowed_at.pop(key, None)

    def release_all(self) -> None:
        self._allowed_at.clear()
