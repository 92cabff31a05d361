"""One interface, as the sweep times it."""

import gc
import time
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from ntlstream.sources.recording import Recording
from ntlstream.sources.simulator import simulate
from ntlstream.times import SECOND

PERIOD = 10 * SECOND
QUICK = 0.2  # seconds; work that takes less is repeated


class Cost(NamedTuple):
    """In CPU seconds."""

    ours: float
    reference: float | None = None
    megabytes: float | None = None  # the peak, of a process of its own


class Case(NamedTuple):
    name: str
    size: int = 0  # of the smaller input; 0 if there is only one
    unit: str = ""
    cost: Callable[[int], Cost] | None = None  # of an input of that size; None if it is not timed
    reference: str = ""  # or why it is not timed


def seconds(work: Callable[[], object], once: bool = False) -> float:
    """The least of up to five runs, since the first may have imports and caches to fill."""
    runs: list[float] = []
    while len(runs) < (1 if once else 5) and sum(runs) < QUICK:
        gc.collect()
        started = time.process_time()
        work()
        runs.append(time.process_time() - started)
    return min(runs)


@cache
def plant(rows: int, attacks: bool = False) -> Recording:
    """The simulated plant's 43 tags, with a seed and a period that the other parts do not use."""
    return simulate(rows * PERIOD // SECOND, seed=7, period=PERIOD, attacks=attacks).recording
