"""Attacks on the simulated plant. Each waits for a moment at which it changes what happens."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import Literal

import numpy as np

from ntlstream.sources.simulator.tags import SENSORS

Values = dict[str, float]

_FIRST = 2 * 3600  # seconds of normal running before the first attack
_RECOVERY = (95 * 60, 115 * 60)  # between one attack's end and the wait for the next
_TAPE = 2 * 3600  # seconds of past readings that a replay attack can choose from


@dataclass(frozen=True)
class Plan:
    """`amount` is the false reading, the stuck position or the drift's final size."""

    name: Literal["spoofed level", "stuck valve", "replayed sensor", "slow drift"]
    tag: str
    minutes: int
    amount: float = 0.0
    ready: Callable[[Values], bool] = lambda _: True


PLANS = (
    Plan("spoofed level", "LIT101", 30, 480, lambda read: read["LIT101"] > 700),
    Plan("stuck valve", "MV301", 35, 0),
    Plan("replayed sensor", "LIT301", 40),
    Plan("slow drift", "AIT202", 60, 0.8),
    Plan("stuck valve", "MV101", 25, 1),
    Plan("spoofed level", "LIT401", 25, 1020, lambda read: read["LIT401"] < 880),
    Plan("replayed sensor", "FIT502", 30),
    Plan("slow drift", "LIT301", 50, -350),
)


class Attacker:
    """Sits between the process and the controllers, and works through its plans over and over."""

    def __init__(
        self, step: float, steps: int, rng: np.random.Generator, plans: Sequence[Plan]
    ) -> None:
        self.done: list[tuple[Plan, int, int]] = []  # with the first and the last step
        self._step, self._steps, self._rng = step, steps, rng
        self._plans = cycle(plans)
        self._plan = next(self._plans)
        self._not_before = round(_FIRST / step)
        self._first: int | None = None
        self._tape: deque[float] = deque(maxlen=round(_TAPE / step))
        self._replay: list[float] = []
        self._position: float | None = None

    @property
    def _length(self) -> int:
        return max(round(self._plan.minutes * 60 / self._step), 1)

    def falsify(self, now: int, read: Values) -> None:
        """Change the readings before the controllers and the historian get them."""
        plan = self._plan
        if plan.name == "stuck valve":
            return
        if self._first is None:
            self._tape.append(read[plan.tag])
            if not (self._may_start(now) and plan.ready(read)):
                return
            self._first = now
            if plan.name == "replayed sensor":
                self._replay = self._splice()
        elapsed = now - self._first
        noise, resolution = SENSORS[plan.tag]
        if plan.name == "spoofed level":
            value = plan.amount + self._rng.normal(0, noise)
        elif plan.name == "slow drift":
            value = read[plan.tag] + plan.amount * (elapsed + 1) / self._length
        else:
            value = self._replay[elapsed]
        read[plan.tag] = round(value / resolution) * resolution
        self._finish(self._first, now)

    def obstruct(self, now: int, drive: Values) -> Values:
        """What the actuators really do. A valve sticks as it is told to leave its position."""
        plan = self._plan
        if plan.name != "stuck valve":
            return drive
        if self._first is None:
            was, self._position = self._position, drive[plan.tag]
            if not (self._may_start(now) and was == plan.amount != self._position):
                return drive
            self._first = now
        self._finish(self._first, now)
        return drive | {plan.tag: float(plan.amount)}

    def _may_start(self, now: int) -> bool:
        return self._not_before <= now <= self._steps - self._length

    def _splice(self) -> list[float]:
        """The stretch of tape that starts nearest to the present reading, so no jump shows."""
        tape = np.array(self._tape)
        start = int(np.abs(tape[: -self._length] - tape[-1]).argmin())
        return list(tape[start : start + self._length].tolist())

    def _finish(self, first: int, now: int) -> None:
        if now - first + 1 < self._length:
            return
        self.done.append((self._plan, first, now))
        self._plan = next(self._plans)
        self._not_before = now + round(self._rng.uniform(*_RECOVERY) / self._step)
        self._first = self._position = None
        self._tape.clear()
