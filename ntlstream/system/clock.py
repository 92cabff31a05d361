"""The machine's time. Timers and notifications follow it; rows and models follow event time."""

import asyncio
import threading
import time
from contextlib import suppress


def now() -> int:
    """The wall clock, in microseconds since 1970."""
    return time.time_ns() // 1000


class Clock:
    """Tells the time and waits. Whatever has a timer is handed one, so a test can hand its own."""

    def now(self) -> int:
        """The wall clock, in microseconds since 1970."""
        return now()

    def monotonic(self) -> float:
        """Seconds since an arbitrary moment. Unlike `now`, it never jumps."""
        return time.monotonic()

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def wait(self, event: asyncio.Event, seconds: float) -> bool:
        """Waits at most `seconds` for the event, and says whether it is set."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await event.wait()
        return event.is_set()

    def wait_blocking(self, event: threading.Event, seconds: float) -> bool:
        """The same as `wait`, for a thread."""
        return event.wait(seconds)


SYSTEM_CLOCK = Clock()
