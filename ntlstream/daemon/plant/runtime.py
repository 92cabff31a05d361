"""What the plants of one process share."""

import asyncio

from ntlstream.daemon.plant.turns import Turns
from ntlstream.system.clock import Clock

LARGE_FLEET = 200  # plants; beyond this, timers would leave too little time for scoring
MOST_STRETCH = 4.0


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
        self.scoring = Turns(clock)
        self.training = asyncio.Lock()  # one plant at a time, as each takes a core
        self.archiving = asyncio.Lock()  # one plant at a time, as all their days end together
