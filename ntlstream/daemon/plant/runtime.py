"""What the plants of one process share."""

import asyncio
from collections import deque
from collections.abc import Callable
from contextvars import Context, copy_context

from ntlstream.daemon.plant.scheduler import Scheduler
from ntlstream.system.clock import Clock

LARGE_FLEET = 200  # plants; beyond this, timers would leave too little time for scoring
MOST_STRETCH = 4.0
STARTING_AT_ONCE = 4  # plants; more only compete for the interpreter, and for memory
STARTING_SECONDS = 10.0  # after which a start no longer holds up the next, as it may be hung
GATHER_SECONDS = 0.1


class Runtime:
    def __init__(
        self,
        clock: Clock,
        shadow: bool = False,
        console_url: str | None = None,
        fleet_size: int | None = None,
    ) -> None:
        """`fleet_size` is None if the process was started for one plant's file."""
        self.clock, self.shadow, self.console_url = clock, shadow, console_url
        self.single_plant = fleet_size is None
        self.timer_stretch = min(max((fleet_size or 1) / LARGE_FLEET, 1), MOST_STRETCH)
        # A health alert needs a minute of trouble, so a fleet loses little by checking less often.
        self.check_seconds = 1.0 if self.single_plant else 5.0 * self.timer_stretch
        # A plant that nothing wakes has a turn this often. At a second, one at 1 Hz would have two.
        self.quiet_seconds = 1.0 if (fleet_size or 1) < 20 else 1.5 * self.timer_stretch
        self.scheduler = Scheduler(clock)
        self.inbox = Inbox()
        self.training = asyncio.Lock()  # one plant at a time, as each takes a core
        self.archiving = asyncio.Lock()  # one plant at a time, as all their days end together
        self._starting = asyncio.Semaphore(STARTING_AT_ONCE)

    async def turn_to_start(self) -> Callable[[], None]:
        """Returns what to call once the plant has loaded, or has failed to. It may be repeated."""
        await self._starting.acquire()

        def release() -> None:
            if not timer.cancelled():
                timer.cancel()
                self._starting.release()

        timer = asyncio.get_running_loop().call_later(STARTING_SECONDS, release)
        return release


class Inbox:
    """Calls for the event loop from other threads. They gather, as each waking costs much."""

    def __init__(self) -> None:
        self._calls: deque[tuple[Context, Callable[[], None]]] = deque()
        self._announced = False

    def post(self, loop: asyncio.AbstractEventLoop, call: Callable[[], None], urgent: bool) -> None:
        """An urgent call is made at once, after those that came before it."""
        self._calls.append((copy_context(), call))
        if urgent:
            loop.call_soon_threadsafe(self.empty)
        elif not self._announced:
            self._announced = True
            loop.call_soon_threadsafe(loop.call_later, GATHER_SECONDS, self.empty)

    def empty(self) -> None:
        """On the event loop. The calls must not raise."""
        self._announced = False
        while self._calls:
            context, call = self._calls.popleft()
            context.run(call)
