"""Clocks to hand to the code under test, in place of the machine's."""

import asyncio
import threading
import time

from ntlstream.system.clock import Clock
from ntlstream.times import SECOND


class ManualClock(Clock):
    """Stands still until it is advanced. It is for code that reads the time and does not wait."""

    def __init__(self) -> None:
        self._began_at, self._elapsed = super().now(), 0.0

    def advance(self, seconds: float) -> None:
        self._elapsed += seconds

    def now(self) -> int:
        return self._began_at + int(self.monotonic() * SECOND)

    def monotonic(self) -> float:
        return self._elapsed


class FastClock(ManualClock):
    """Runs `speed` times as fast as the machine's, and shortens every wait to match."""

    def __init__(self, speed: float) -> None:
        super().__init__()
        self._speed, self._origin = speed, time.monotonic()

    def monotonic(self) -> float:
        return super().monotonic() + (time.monotonic() - self._origin) * self._speed

    async def sleep(self, seconds: float) -> None:
        await super().sleep(seconds / self._speed)

    async def wait(self, event: asyncio.Event, seconds: float) -> bool:
        return await super().wait(event, seconds / self._speed)

    def wait_blocking(self, event: threading.Event, seconds: float) -> bool:
        return super().wait_blocking(event, seconds / self._speed)
