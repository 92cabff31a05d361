"""How long to wait before trying again after a failure."""

import math

from ntlstream.system.clock import SYSTEM_CLOCK, Clock


class Backoff:
    """The wait starts at `first` seconds and doubles with each failure, up to `longest`.

    Without `longest`, it stays at `first`. A caller either sleeps for what `failed` returns, or
    carries on with other work and checks `ready`.
    """

    def __init__(
        self, first: float, longest: float | None = None, clock: Clock = SYSTEM_CLOCK
    ) -> None:
        self._first, self._longest, self._clock = first, longest or first, clock
        self._next, self._ready_at = first, -math.inf

    @property
    def ready(self) -> bool:
        """Whether the wait after the last failure is over."""
        return self._clock.monotonic() >= self._ready_at

    def failed(self, at_least: float = 0) -> float:
        """Records a failure, and returns the seconds to wait. `at_least` is a peer's own demand."""
        wait = max(self._next, at_least)
        self._next = min(2 * self._next, self._longest)
        self._ready_at = self._clock.monotonic() + wait
        return wait

    def reset(self) -> None:
        """Forgets the failures so far."""
        self._next, self._ready_at = self._first, -math.inf
