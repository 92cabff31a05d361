"""A clock to hand to a daemon under test, so that its minutes take seconds."""

import asyncio
import threading

from ntlstream.system.clock import Clock


class FastClock(Clock):
    """Timers run `speed` times as fast. The wall clock stays true, as the store reads it too."""

    def __init__(self, speed: float) -> None:
        self._speed, self._skipped = speed, 0.0

    def skip(self, seconds: float) -> None:
        """Moves the timers on. A wait that has begun is not cut short."""
        self._skipped += seconds

    def monotonic(self) -> float:
        return super().monotonic() * self._speed + self._skipped

    async def sleep(self, seconds: float) -> None:
        await super().sleep(seconds / self._speed)

    async def wait(self, event: asyncio.Event, seconds: float) -> bool:
        return await super().wait(event, seconds / self._speed)

    def wait_blocking(self, event: threading.Event, seconds: float) -> bool:
        return super().wait_blocking(event, seconds / self._speed)
