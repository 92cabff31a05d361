"""Clocks to hand to the code under test, in place of the machine's."""

import asyncio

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


class HastyClock(Clock):
    """Tells the machine's time, plus what it is advanced by, and cuts every wait short."""

    def __init__(self) -> None:
        self.waits: list[float] = []  # as they were asked for
        self._ahead = 0.0

    def advance(self, seconds: float) -> None:
        self._ahead += seconds

    def now(self) -> int:
        return super().now() + int(self._ahead * SECOND)

    def monotonic(self) -> float:
        return super().monotonic() + self._ahead

    async def sleep(self, seconds: float) -> None:
        await self.wait(asyncio.Event(), seconds)

    async def wait(self, event: asyncio.Event, seconds: float) -> bool:
        self.waits.append(seconds)
        return await super().wait(event, min(seconds, 0.02))
